"""A tokenizer is loaded for each shard, and each leaves its cache of words behind.

huggingface/tokenizers#1539 reports growth from that cache. Fix: load it once.
"""

import random
import string
import sys
import time

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

EXPECTED = {
    "limit": 300,
    "cause": "main_growth",
    "library": "tokenizers",
    "remedy": "load one tokenizer, outside the loop",
}


def text(words):
    return " ".join("".join(random.choices(string.ascii_lowercase, k=30)) for _ in range(words))


random.seed(0)
tokenizer = Tokenizer(models.BPE())
tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
trainer = trainers.BpeTrainer(vocab_size=26, show_progress=False)
tokenizer.train_from_iterator([text(100)], trainer)
saved, tokens = tokenizer.to_str(), 0
for _ in range(400):
    if "fixed" not in sys.argv:
        tokenizer = Tokenizer.from_str(saved)
    tokens += sum(tokenizer.encode(text(1000)).ids)
    time.sleep(0.14)
print("result:", tokens)
