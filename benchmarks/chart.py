"""Draw the large loads' rates: python -m benchmarks.chart RESULTS.jsonl CHART.png"""

import sys

import pandas as pd

NAMES = {"pandas_pymssql": "pandas and pymssql", "pandas_mssql_python": "pandas and mssql-python", "operator": "etlsql"}

results = pd.read_json(sys.argv[1], lines=True).query("rows >= 50_000 and contender in @NAMES")
results["label"] = results["case"] + results["rows"].map(" ({:,} rows)".format)
results["rate"] = results["rows"] / results["seconds"] / 1000
rates = results.pivot_table("rate", "label", "contender", sort=False)[list(NAMES)].dropna().rename(columns=NAMES)
axes = rates[::-1].plot.barh(color=["#d0d0d0", "#909090", "#1f6fb2"], figsize=(9, 8), width=0.8)
axes.set(xlabel="thousand rows a second", ylabel="")
axes.legend(title=None, reverse=True)
axes.figure.savefig(sys.argv[2], dpi=90, bbox_inches="tight")
