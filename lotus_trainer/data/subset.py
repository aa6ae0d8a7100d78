"""Some people's rows of a folder of Parquet shards."""

from collections.abc import Collection
from pathlib import Path

import pyarrow.parquet as pq

from lotus_trainer.data.parquet import shards


def copy_rows(source: Path, destination: Path, people: Collection[str]) -> None:
    destination.mkdir(parents=True)
    for shard in shards(source):
        with pq.ParquetFile(shard) as file, pq.ParquetWriter(destination / shard.name, file.schema_arrow) as writer:
            for batch in file.iter_batches(batch_size=8):
                writer.write_batch(batch.filter([str(key).strip() in people for key in batch["ID"].to_pylist()]))
