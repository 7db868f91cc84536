"""Work is submitted to a thread pool faster than it is done (after antonioterpin/tinyros#15).

Here the work is to upload sampled pictures. Fix: wait for earlier futures.
"""

import random
import sys
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import torch
from PIL import Image

EXPECTED = {"limit": 500, "cause": "main_growth", "holder": "_work_queue", "remedy": "wait for"}


class Uploader:
    def __init__(self):
        self.pool = ThreadPoolExecutor(max_workers=2)
        self.sent = []

    def upload(self, picture):
        self.sent.append(sum(picture.resize((32, 32), Image.Resampling.NEAREST).tobytes()))
        time.sleep(random.uniform(0.3, 0.5))


random.seed(5)
torch.manual_seed(0)
uploader, generator = Uploader(), torch.nn.Linear(16, 3 * 32 * 32)
latest = deque(maxlen=4)
for _ in range(560):
    with torch.no_grad():
        pixels = generator(torch.randn(16)).sigmoid().mul(255).byte().view(32, 32, 3).numpy()
    picture = Image.fromarray(pixels).resize((640, 640), Image.Resampling.NEAREST)
    latest.append(uploader.pool.submit(uploader.upload, picture))
    if "fixed" in sys.argv:
        latest[0].result()
    time.sleep(0.1)
uploader.pool.shutdown()
print("result:", sum(uploader.sent))
