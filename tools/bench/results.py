"""A results file: JSON lines, each a Setup or a Row. Of two rows for one case, the later counts."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

EMPTY_LAUNCH = "empty launch"
# Below this, a GPU peer's time is mostly that of its launch.
SMALL_SECONDS = 6e-6


@dataclass
class Setup:
    backend: str
    device: str
    limits: str
    peers: list[str]  # with their versions


@dataclass
class Row:
    family: str
    case_id: str
    variant: str
    ours: float  # seconds, like the peers' times and the limit
    peers: dict[str, float]
    limit: float | None = None
    seed: int | None = None  # of a fresh shape
    has_peer: bool = True  # or else their times are for a wider form, or are partly Python's
    standard: float | None = None  # Tenon's time with only what any OpenCL device runs

    @property
    def best(self) -> float | None:
        return min((t for name, t in self.peers.items() if name != EMPTY_LAUNCH), default=None)

    @property
    def ratio(self) -> float | None:
        """A peer that is quicker than an OpenCL launch can be gives way to the empty launch."""
        return self.best and max(self.best, self.peers.get(EMPTY_LAUNCH, 0)) / self.ours


@dataclass
class Results:
    setup: Setup | None = None
    rows: dict[tuple[int | None, str], Row] = field(default_factory=dict)


def append(path: Path | None, record: Setup | Row) -> None:
    if path is not None:
        with path.open("a") as file:
            print(json.dumps(asdict(record)), file=file)


def load(path: Path) -> Results:
    found = Results()
    for line in path.read_text().splitlines():
        record = json.loads(line)
        if "case_id" in record:
            row = Row(**record)
            found.rows[row.seed, row.case_id] = row
        else:
            earlier = found.setup.peers if found.setup else []
            found.setup = Setup(**record)
            found.setup.peers = list(dict.fromkeys(earlier + found.setup.peers))
    return found
