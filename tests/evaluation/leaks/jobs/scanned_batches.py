"""Arrow's scanner reads a large Parquet file ahead of the training (after apache/arrow#39808).

Fix: ParquetFile.iter_batches.
"""

import io
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq

EXPECTED = {"limit": 400, "cause": "main_growth", "library": "arrow", "remedy": "iter_batches"}


class SlowFile(io.FileIO):
    def read(self, size):
        time.sleep(size / 8e6)
        return super().read(size)


group = pa.table({"token": np.arange(1 << 17)})
with pq.ParquetWriter("tokens", group.schema, compression="none", use_dictionary=False) as writer:
    for _ in range(480):
        writer.write_table(group)
file = pa.PythonFile(SlowFile("tokens"), "r")
if "fixed" in sys.argv:
    batches = pq.ParquetFile(file).iter_batches()
else:
    batches = pyarrow.dataset.ParquetFileFormat().make_fragment(file).to_batches()
print("result:", sum(int(batch["token"].to_numpy().sum()) for batch in batches))
