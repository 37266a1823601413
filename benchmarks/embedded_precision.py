"""What a number type costs the embedded judge in agreement with people.

    python benchmarks/embedded_precision.py LABELS FLOAT32_RESULTS OTHER_RESULTS

The two results files come from `calibrant score ... --judge local --param dtype=...`. Only the items that
both scored are compared. LABELS is a CSV file of `id` and a column a criterion, as `calibrant data` writes.
"""

import sys

import pandas as pd

from calibrant import Run


def main(labels_path, exact_path, other_path):
    labels = pd.read_csv(labels_path, index_col="id")
    exact, other = (Run.load(path).to_frame().set_index("id") for path in (exact_path, other_path))
    rows = {}
    for name in labels.columns:
        both = pd.DataFrame({"people": labels[name], "float32": exact[name], "other": other[name]}).dropna()
        ranks = both.corr("spearman")
        rows[name] = {
            "items": len(both),
            "float32": ranks.loc["people", "float32"],
            "other": ranks.loc["people", "other"],
            "change": ranks.loc["people", "other"] - ranks.loc["people", "float32"],
            "between": ranks.loc["float32", "other"],
            "largest gap": (both["float32"] - both["other"]).abs().max(),
        }
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
