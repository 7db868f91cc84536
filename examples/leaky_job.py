"""An ordinary PyTorch job with the commonest DataLoader leak: its dataset is a Python list.

Forked workers share the list with the trainer, but reading a string writes its reference count, so
each worker slowly makes a private copy of it all. No process's RSS moves while that happens.
"""

import time

import torch
from torch.utils.data import DataLoader, RandomSampler

CAPTIONS = 800_000


class Captions:
    def __init__(self) -> None:
        self.captions = [f"caption {i} ".ljust(200, ".") for i in range(CAPTIONS)]

    def __len__(self) -> int:
        return len(self.captions)

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.tensor(list(self.captions[index][:16].encode()), dtype=torch.float32) / 255


def main() -> None:
    torch.set_num_threads(1)
    dataset = Captions()
    sampler = RandomSampler(dataset, replacement=True, num_samples=10 * CAPTIONS)
    loader = DataLoader(
        dataset, 512, sampler=sampler, num_workers=4, multiprocessing_context="fork"
    )
    model = torch.nn.Linear(16, 1)
    for batch in loader:
        model.zero_grad()
        model(batch).pow(2).mean().backward()
        time.sleep(0.05)  # stands in for the accelerator


if __name__ == "__main__":
    main()
