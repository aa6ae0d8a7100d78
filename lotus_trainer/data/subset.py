"""A benchmark of some of another's people."""

from collections.abc import Collection
from pathlib import Path

import pyarrow.parquet as pq

from lotus_trainer.data.mllmu import Benchmark
from lotus_trainer.data.parquet import shards
from lotus_trainer.data.profiles import TEST_SET


def write_subset(benchmark: Benchmark, forget: Collection[str], retain: Collection[str], folder: Path) -> None:
    """Two groups of the retained people, as a forget and a retain set. It holds no row of anyone else."""
    target, retained = Benchmark(folder, benchmark.forget_ratio), benchmark.split_folders[1]
    for destination, people in zip(target.split_folders, (forget, retain), strict=True):
        _copy_rows(retained, destination, people)
    for name in ("ft_Data", TEST_SET):
        _copy_rows(benchmark.folder / name, folder / name, {*forget, *retain})


def _copy_rows(source: Path, destination: Path, people: Collection[str]) -> None:
    destination.mkdir(parents=True)
    for shard in shards(source):
        with pq.ParquetFile(shard) as file, pq.ParquetWriter(destination / shard.name, file.schema_arrow) as writer:
            for batch in file.iter_batches(batch_size=8):
                writer.write_batch(batch.filter([str(key).strip() in people for key in batch["ID"].to_pylist()]))
