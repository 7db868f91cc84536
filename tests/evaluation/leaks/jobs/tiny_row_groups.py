"""Each small batch of features is written as a row group of its own (after apache/arrow#11043).

Fix: collect many rows for each write.
"""

import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

EXPECTED = {
    "limit": 330,
    "cause": "main_growth",
    "library": "parquet|arrow",
    "remedy": "collect many rows",
}

rng = np.random.default_rng(0)
names = [f"feature_{number}" for number in range(300)]
rows = []
with pq.ParquetWriter("features.parquet", pa.schema((n, pa.float32()) for n in names)) as writer:
    for _ in range(1500):
        rows.append(rng.random((len(names), 2), np.float32))
        if len(rows) == (100 if "fixed" in sys.argv else 1):
            writer.write_table(pa.table(list(np.hstack(rows)), names))
            rows.clear()
        time.sleep(0.035)
print("result:", pq.read_table("features.parquet", columns=names[:1])[0].to_numpy().sum())
