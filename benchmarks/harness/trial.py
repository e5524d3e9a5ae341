"""What a case is, and one run of it: time both sides, then check their answers."""

import json
import shlex
import subprocess
import sys
import sysconfig
import tempfile
import venv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.inputs import Input
from harness.timing import CaseError, Timing, measure

PEERS = Path(__file__).parents[1] / "peers"


@dataclass(frozen=True)
class Peer:
    title: str
    command: str  # a script in peers/ and its arguments, with the same {fields} as a case
    environment: str = "requirements"  # a list of packages in peers/, less its ".txt"
    bare: tuple[str, ...] = ()  # further packages, installed without what they ask for


@dataclass(frozen=True)
class Target:
    times_as_fast: float | None = None
    times_the_time: float | None = None
    seconds: float | None = None
    megabytes: float | None = None
    # Another case, and how many times its time and its memory this one may take.
    beside: tuple[str, float, float | None] | None = None


@dataclass(frozen=True)
class Case:
    """Commands name their files as {input}, {oracle}, {output} and {policy}."""

    name: str
    data: Input
    command: str
    check: Callable[["Trial"], None]
    peer: Peer | None = None
    target: Target = Target()
    before: str | None = None  # an untimed command that makes the policy
    oracle: Input | None = None
    piped: bool = False


@dataclass(frozen=True)
class Result:
    case: Case
    input_bytes: int
    ours: Timing
    theirs: Timing | None


@dataclass(frozen=True)
class Trial:
    """The files of one case: the inputs, and what each side wrote and printed."""

    input: Path
    oracle: Path | None
    folder: Path

    def output(self, side: str = "ours") -> Path:
        return self.folder / f"{side}{self.input.suffix}"

    def stdout(self, side: str = "ours") -> Path:
        return self.folder / f"{side}.stdout"

    def printed(self, side: str = "ours") -> dict:
        return json.loads(self.stdout(side).read_text())

    def words(self, command: str, side: str = "ours") -> list[str]:
        paths = {
            "input": self.input,
            "oracle": self.oracle,
            "output": self.output(side),
            "policy": self.folder / "policy.json",
        }
        programs = {
            "fairpost": Path(sysconfig.get_path("scripts")) / "fairpost",
            "python": sys.executable,
        }
        program, *arguments = (word.format(**paths) for word in shlex.split(command))
        return [str(programs.get(program, program)), *arguments]

    def run(self, command: str) -> None:
        done = subprocess.run(self.words(command), capture_output=True, text=True)
        if done.returncode:
            raise CaseError(f"`{command}` gave status {done.returncode}: {done.stderr.strip()}")


@dataclass(frozen=True)
class Bench:
    cache: Path
    runs: int

    def run(self, case: Case) -> Result:
        source = case.data.path(self.cache)
        oracle = case.oracle.path(self.cache) if case.oracle else None
        with tempfile.TemporaryDirectory(dir=self.cache) as folder:
            trial = Trial(source, oracle, Path(folder))
            if case.before:
                trial.run(case.before)
            piped = source if case.piped else None
            ours = measure(
                trial.words(case.command), trial.stdout(), piped, self.runs, trial.output()
            )
            theirs = self._run_peer(case.peer, trial) if case.peer else None
            case.check(trial)
        return Result(case, source.stat().st_size, ours, theirs)

    def _run_peer(self, peer: Peer, trial: Trial) -> Timing:
        script, *arguments = trial.words(peer.command, "theirs")
        command = [str(self.python_of(peer)), str(PEERS / script), *arguments]
        return measure(command, trial.stdout("theirs"), None, self.runs, trial.output("theirs"))

    def python_of(self, peer: Peer) -> Path:
        """The peers have an environment of their own: their pins clash with fairpost's."""
        home = self.cache / peer.environment.replace("requirements", "peers")
        wanted = PEERS / f"{peer.environment}.txt"
        python, installed = home / "bin" / "python", home / wanted.name
        if not installed.exists() or installed.read_text() != wanted.read_text():
            print(f"Installing the peers in {home}", file=sys.stderr)
            venv.create(home, clear=True, with_pip=True)
            install = [python, "-m", "pip", "install", "--quiet"]
            subprocess.run([*install, "--requirement", wanted], check=True, stdout=sys.stderr)
            if peer.bare:
                subprocess.run([*install, "--no-deps", *peer.bare], check=True, stdout=sys.stderr)
            installed.write_text(wanted.read_text())
        return python
