"""Writes eight weekly exports of three simulated shops into the folder `exports`.

From the fourth week, Birch repeats Alder's changes within minutes. Cedar's prices stop after the sixth.
"""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from sample_files import DAY, later, moves, rows

WEEK = 7 * DAY

alder, birch, cedar = moves(6), moves(4), moves(4)
copying, alone = alder[0] >= 3 * WEEK, birch[0] < 3 * WEEK
shops = {
    "Alder": [alder],
    "Birch": [(birch[0][alone], birch[1][alone]), later((alder[0][copying], alder[1][copying]), 60, 200)],
    "Cedar": [tuple(np.array(cedar)[:, cedar[0] < 6 * WEEK])],
}
table = pl.concat(rows(24.9, *parts).with_columns(shop=pl.lit(name)) for name, parts in shops.items())
week = (pl.col("time") - datetime(2025, 4, 1)).dt.total_days() // 7 + 1
Path("exports").mkdir(exist_ok=True)
for number in range(1, 9):
    table.filter(week == number).sort("time").write_csv(f"exports/week-{number}.csv")
