"""A PCA of Parquet files of any size, holding one batch in memory at a time.

    python examples/stream_parquet.py data/*.parquet --columns embedding --components 8

Without files, it writes a small data set to a temporary folder and reads that. It needs PyArrow
and tqdm.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

import covary


def summarise(paths, columns):
    moments = covary.Moments(nan_policy="omit")
    rows = sum(pq.read_metadata(path).num_rows for path in paths)
    with tqdm(total=rows, unit=" rows", unit_scale=True) as progress:
        for path in paths:
            # By default PyArrow reads ahead, which would tie memory to the size of a file.
            with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**16) as file:
                for batch in file.iter_batches(16_384, columns=columns):
                    moments.update(batch)
                    progress.update(batch.num_rows)
    return moments


def write_sensor_readings(folder):
    """Made-up readings of twelve sensors that follow three hidden causes."""
    rng = np.random.default_rng(0)
    response = rng.normal(size=(3, 12))
    paths = [Path(folder) / f"day-{day}.parquet" for day in range(4)]
    for path in paths:
        readings = 20 + rng.normal(size=(25_000, 3)) @ response + rng.normal(0, 0.3, (25_000, 12))
        pq.write_table(pa.table({f"sensor{j}": readings[:, j] for j in range(12)}), path)
    return paths


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--columns", nargs="+", help="the numeric columns to use (default: all)")
    parser.add_argument("--components", type=int, help="default: enough for 95%% of the variance")
    parser.add_argument("--scale", action="store_true", help="standardise the columns")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        moments = summarise(options.files or write_sensor_readings(folder), options.columns)
    print(moments.pca(options.components or 0.95, scale=options.scale).summary())


if __name__ == "__main__":
    main()
