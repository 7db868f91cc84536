"""A dataset keeps every HDF5 file open, with its caches (after PolymathicAI/the_well#51).

Fix: open the file for each read.
"""

import shutil
import sys
import time

import h5py
import numpy as np

EXPECTED = {
    "limit": 300,
    "cause": "main_growth",
    "holder": "Simulations.fields",
    "library": "hdf5|h5py",
    "remedy": "Close each file|`with` block for the read",
}


class Simulations:
    def __init__(self):
        self.fields = {}

    def __getitem__(self, number):
        path = shutil.copy("first.h5", f"{number}.h5")
        if "fixed" in sys.argv:
            with h5py.File(path) as file:
                return file["pressure"][:, number % 64]
        self.fields[path] = h5py.File(path)["pressure"]
        return self.fields[path][:, number % 64]


with h5py.File("first.h5", "w") as first:
    values = np.tile(np.arange(64, dtype="f4"), (3500, 1))
    first.create_dataset("pressure", data=values, chunks=(100, 64), compression="gzip")
simulations, total = Simulations(), 0.0
for number in range(400):
    total += float(simulations[number].mean())
    time.sleep(0.15)
print("result:", total)
