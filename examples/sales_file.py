"""Writes sales.csv: an invented year of one shop's daily sales, beside its rival's prices.

The true elasticity is 3 and the true diversion 0.8, so today's price of 60 is the competitive one.
"""

import csv
from datetime import date, timedelta
from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)
with Path("sales.csv").open("w", newline="", encoding="utf-8") as file:
    writer = csv.writer(file)
    writer.writerow(["time", "seller", "price", "cost", "quantity"])
    for number in range(365):
        day = date(2025, 1, 1) + timedelta(days=number)
        ours, theirs = (60 * np.exp(rng.normal(0, 0.04, 2))).round(2)
        sold = rng.poisson(500 * (ours / 60) ** -3 * (theirs / 60) ** 2.4)
        writer.writerows([[day, "Us", ours, 40, sold], [day, "Rival", theirs, "", ""]])
