"""Every case. The first part of a name is its suite: target, method, shape, huge or hungry."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from harness import checks
from harness.inputs import GROUP_VALUES, RACES, Input
from harness.trial import Case, Peer, Target

MILLION = 10**6
STANDARD = Input(10 * MILLION)
CSV = replace(STANDARD, suffix="csv")
WIDE = Input(2 * MILLION, features=60)
SMALL = Input(14_000)
MISCALIBRATED = Input(10 * MILLION, "miscalibrated")
ORACLE = Input(2000, seed=1)

PANDAS = Peer("pandas with xxhash", "pandas_xxhash.py {input} {output}")
POLARS = Peer("Polars one-liner", "polars_hash.py {input} {output}")
GROUP_BY = Peer("DuckDB GROUP BY", "duckdb_group_by.py {input}")
SHARED_SUMS = Peer("DuckDB, the same sums", "duckdb_shared_groups.py {input}")
SUMS = Peer("DuckDB GROUP BY", "duckdb_amounts.py {input}")
FAIRLEARN = Peer("fairlearn MetricFrame", "fairlearn_frame.py {input}")
BOOTSTRAP = Peer("fairlearn, 100 bootstrap rounds", "fairlearn_frame.py {input} 100")
IMPORT = Peer("importing fairlearn.metrics", "fairlearn_import.py")
ERROR_PARITY = Peer("error-parity", f"error_parity_fit.py {{input}} {checks.ODDS_LIMIT}")
ROWWISE = Peer("row-by-row FW-EG", "postshift_rowwise.py {input} {oracle}")
BRUTE_FORCE = Peer("brute-force Prepend", "prepend_bruteforce.py {input} 0.02")

CELLS = "--using sex --using race"
SAVE = "--policy {policy}"
AUDIT = "{input} --decision old_decision --group sex --group race --format json " + " ".join(
    f"--metric {shlex.quote(gap)}" for gap in checks.GAPS.values()
)
HASH = "fairpost derandomize {input} --key id"
ODDS = f"--require 'equalized_odds([sex, race]) <= {checks.ODDS_LIMIT}'"
PARITY = f"--require 'demographic_parity(sex) <= {checks.PARITY_LIMIT}'"
MANY_CANDIDATES = "fairpost prepend {input} --candidate 'm_*' " + " ".join(
    f"--using g_{column}" for column in range(len(GROUP_VALUES))
)

REPORT = Case("report", STANDARD, f"fairpost report {AUDIT}", checks.same_gaps)
AMOUNTS = Case(
    "report",
    STANDARD,
    "fairpost report {input} --decision old_decision --format json "
    + " ".join(f"--metric {shlex.quote(gap)}" for gap in checks.AMOUNTS.values()),
    checks.same_amounts,
)
CHECK = Case(
    "check",
    STANDARD,
    f"fairpost check {AUDIT} --require 'equalized_odds([sex, race]) <= 0.9'",
    checks.same_gaps,
)
DERANDOMIZE = Case("derandomize", STANDARD, HASH + " -o {output}", checks.same_lottery)
APPLY = Case(
    "apply",
    STANDARD,
    "fairpost apply {policy} {input} -o {output}",
    checks.same_lottery,
    before="fairpost derandomize {oracle} --key id -o /dev/null --policy {policy}",
    oracle=ORACLE,
)
CONSTRAIN = Case(
    "constrain",
    STANDARD,
    f"fairpost constrain {{input}} {ODDS} {CELLS} --key id --confidence none {SAVE}",
    checks.equal_odds,
)
POSTSHIFT = Case(
    "postshift",
    STANDARD,
    f"fairpost postshift {{input}} --oracle {{oracle}} --maximize accuracy --key id {SAVE} "
    "--using sex",
    checks.more_accurate,
    oracle=ORACLE,
)
PREPEND = Case(
    "prepend", STANDARD, f"fairpost prepend {{input}} {CELLS} {SAVE}", checks.more_accurate
)
REGRESS = Case(
    "regress",
    STANDARD,
    f"fairpost regress {{input}} {CELLS} {SAVE}",
    checks.lower_squared_error,
)
COMPARE = Case(
    "compare",
    Input(10 * MILLION, "candidates"),
    "fairpost compare {input} --score m_0 --candidate 'm_*' --favorable 0 --favorable-rate 0.7 "
    "--group g_0 --format json",
    checks.same_cuts,
)
CALIBRATING = f"--using 'g_*' --feature age --feature hours {SAVE}"
CALIBRATE = Case(
    "calibrate",
    MISCALIBRATED,
    f"fairpost calibrate {{input}} {CALIBRATING}",
    checks.calibrated,
    oracle=replace(MISCALIBRATED, rows=50_000, seed=1),
)


def _target(case: Case, name: str, peer: Peer | None, data: Input = STANDARD, **limits) -> Case:
    name = f"target/{case.name}/{name}"
    return replace(case, name=name, peer=peer, data=data, target=Target(**limits))


def _targets() -> Iterator[Case]:
    for case in (DERANDOMIZE, APPLY):
        yield _target(case, "pandas", PANDAS, times_as_fast=6, megabytes=250)
    for name, data, most in (("polars", STANDARD, 1), ("wide", WIDE, 0.4), ("csv", CSV, 1)):
        yield _target(APPLY, name, POLARS, data, times_the_time=most, megabytes=250)
        near_apply = (f"target/apply/{name}", 1.2, None)
        yield _target(DERANDOMIZE, name, POLARS, data, beside=near_apply, megabytes=250)
    for case in (REPORT, CHECK):
        yield _target(case, "duckdb", GROUP_BY, times_the_time=1.25, megabytes=250)
    keyed = replace(REPORT, command=f"{REPORT.command} --key id")
    yield _target(keyed, "key", None, beside=("target/report/duckdb", 1.75, None), megabytes=250)
    yield _target(AMOUNTS, "amounts", SUMS, times_the_time=2, megabytes=250)
    yield _target(REPORT, "fairlearn", FAIRLEARN, times_as_fast=100)
    yield _target(REPORT, "bootstrap", BOOTSTRAP, Input(16_000), times_as_fast=30)
    yield _target(CHECK, "small", IMPORT, Input(10_000), times_as_fast=3)
    yield from _constrain_targets()
    yield _target(POSTSHIFT, "polars", POLARS, times_the_time=4, megabytes=250)
    yield _target(PREPEND, "polars", POLARS, times_the_time=4, megabytes=250)
    yield _target(REGRESS, "polars", POLARS, times_the_time=4, megabytes=250)
    yield from _regress_targets()
    yield from _grouping_targets()
    yield from _paper_targets()
    yield from _class_targets()
    yield from _action_targets()
    yield from _margin_targets()
    yield from _calibrate_targets()
    yield _finding("target/report/sliceline-tenth", "SliceLine on a tenth of the rows", 100_000)


def _finding(name: str, title: str, peer_rows: int) -> Case:
    """SliceLine takes about 2 GB for every 100,000 of these rows."""
    columns = [*(f"g_{n}" for n in range(5)), "age", "hours", "x_0", "x_1", "x_2"]
    script = f"sliceline_slices.py {{input}} {peer_rows} {' '.join(columns)}"
    return Case(
        name,
        Input(MILLION, "miscalibrated", features=3),
        "fairpost report {input} --format json " + " ".join(f"--find-groups {x}" for x in columns),
        checks.as_sure_a_group,
        Peer(title, script, "requirements-sliceline"),
        Target(times_as_fast=2, megabytes=500),
    )


def _calibrate_targets() -> Iterator[Case]:
    fit, data, new = CALIBRATE, MISCALIBRATED, CALIBRATE.oracle
    mcgrad = Peer(
        "MCGrad",
        "mcgrad_fit.py {input} g_0,g_1,g_2,g_3,g_4 age,hours {oracle}",
        "requirements-mcgrad",
        bare=("mcgrad==0.1.5",),  # which asks for PyTorch, and does not need it to fit
    )
    for name, rows in (("mcgrad-small", 16_000), ("mcgrad", MILLION)):
        yield _target(fit, name, mcgrad, replace(data, rows=rows), times_as_fast=2, megabytes=500)
    yield _target(fit, "10-million", None, data, megabytes=500)
    threshold = replace(
        APPLY,
        check=checks.thresholded_by_policy,
        before=f"fairpost derandomize {{oracle}} --method threshold -o /dev/null {SAVE}",
        oracle=new,
    )
    yield _target(threshold, "threshold", None, data, megabytes=500)
    tables = replace(threshold, before=f"fairpost calibrate {{oracle}} {CALIBRATING}")
    beside = ("target/apply/threshold", 4, None)
    yield _target(
        replace(tables, check=checks.calibrated),
        "calibrated",
        None,
        data,
        beside=beside,
        megabytes=500,
    )


def _regress_targets() -> Iterator[Case]:
    data, limit = Input(20_000, groups=100), f"gap(mse, by=[sex, race]) <= {checks.ERROR_LIMIT}"
    yield _target(REGRESS, "100-groups", None, data)
    command = f"{REGRESS.command} --require '{limit}'"
    limited = replace(REGRESS, command=command, check=checks.close_errors)
    near_plain = ("target/regress/100-groups", 10, None)
    yield _target(limited, "100-groups-gap", None, data, beside=near_plain)


def _grouping_targets() -> Iterator[Case]:
    for kind, option in (("probabilities", "probs 'g=p_*'"), ("flags", "flags 'g=i_*'")):
        yield Case(
            f"target/report/{kind}",
            Input(10 * MILLION, kind),
            f"fairpost report {{input}} --decision old_decision --group-{option} --format json",
            checks.same_gap_table,
            SHARED_SUMS,
            Target(times_the_time=2, megabytes=500),
        )


def _class_targets() -> Iterator[Case]:
    require = f"--require 'demographic_parity(sex) <= {checks.CLASS_LIMIT}' --confidence none"
    small = Input(13_492, "occupations")
    case = Case(
        "constrain",
        small,
        f"fairpost constrain {{input}} --score 'p_*' {require} --using sex {SAVE}",
        checks.parity_of_classes,
    )
    program = f"highs_rowwise.py {{input}} {checks.CLASS_LIMIT}"
    default = Peer("HiGHS on all rows", f"{program} highs")
    interior = Peer("HiGHS on all rows, by interior point", f"{program} highs-ipm")
    yield _target(case, "six-classes", default, small, times_as_fast=5)
    yield _target(case, "six-classes-interior", interior, small, times_as_fast=2)
    # Within the time that the first peer takes on the small file, if that target is met.
    peer_time = ("target/constrain/six-classes", 5, None)
    yield _target(case, "six-classes-large", None, replace(small, rows=MILLION), beside=peer_time)
    for classes in (28, 60):
        data = replace(small, rows=30_000, classes=classes)
        yield _target(case, f"{classes}-classes", None, data, megabytes=500)


def _action_targets() -> Iterator[Case]:
    """Each action is a forecast of the label, and costs its squared error."""
    for count in (3, 30):
        actions = [f"tier_{place}" for place in range(count)]
        costs = " + ".join(
            f"{(label - place / (count - 1)) ** 2:.4f} * "
            f'count[decision == "{action}" and label == {label}]'
            for place, action in enumerate(actions)
            for label in (0, 1)
        )
        yield Case(
            f"target/constrain/{count}-actions",
            SMALL,
            f"fairpost constrain {{input}} --actions {','.join(actions)} --favorable {actions[0]} "
            f"--minimize '({costs}) / count' --using sex --confidence none {SAVE} "
            f"--require 'demographic_parity(sex) <= {checks.CLASS_LIMIT}'",
            checks.parity_of_classes,
        )


def _margin_targets() -> Iterator[Case]:
    """Fits with the default margin. Each has a twin with none, whose target it shares."""
    twins = {
        case.name.removeprefix("target/constrain/"): case
        for case in (*_constrain_targets(), *_class_targets(), *_action_targets())
    }
    for name in (
        *("error-parity", "10-groups", "1000-groups", "10000-groups", "small", "50-requirements"),
        *("plain", "features", "28-classes", "3-actions", "30-actions"),
    ):
        case = twins[name]
        beside = case.target.beside
        yield replace(
            case,
            name=f"{case.name}-margin",
            command=case.command.replace(" --confidence none", ""),
            target=replace(case.target, beside=beside and (f"{beside[0]}-margin", *beside[1:])),
        )


def _constrain_targets() -> Iterator[Case]:
    yield _target(CONSTRAIN, "error-parity", ERROR_PARITY, times_as_fast=6, megabytes=500)
    ten_cells = ("target/constrain/error-parity", 10, None)
    yield _target(CONSTRAIN, "200-cells", None, replace(STANDARD, groups=200), beside=ten_cells)
    ten, near_ten = Input(2 * MILLION), ("target/constrain/10-groups", 5, None)
    yield _target(CONSTRAIN, "10-groups", None, ten)
    yield _target(
        CONSTRAIN, "1000-groups", None, replace(ten, groups=1000), beside=near_ten, megabytes=400
    )
    yield _target(CONSTRAIN, "10000-groups", None, replace(STANDARD, groups=10_000))
    yield _target(CONSTRAIN, "small", None, SMALL)
    floors = " ".join(
        f"""--require '{name}[sex == "{sex}" and race == "{race}"] >= {floor}'"""
        for name, floor in checks.FLOORS.items()
        for sex in ("Female", "Male")
        for race in RACES
    )
    fifty = replace(
        CONSTRAIN, command=CONSTRAIN.command.replace(ODDS, floors), check=checks.above_floors
    )
    yield _target(fifty, "50-requirements", None, SMALL, beside=("target/constrain/small", 5, None))
    fit = f"fairpost constrain {{input}} {PARITY} --key id --confidence none {SAVE}"
    data = Input(MILLION, features=4)
    plain = Case("target/constrain/plain", data, f"{fit} --using sex", checks.parity)
    yield plain
    corrected = replace(plain, name="constrain", command=f"{fit} --feature 'x_*'")
    yield _target(corrected, "features", None, data, beside=(plain.name, 5, None))
    near_four = ("target/constrain/features", 10, None)
    yield _target(corrected, "40-features", None, replace(data, features=40), beside=near_four)


def _paper_targets() -> Iterator[Case]:
    postshift = f"fairpost postshift {{input}} --oracle {{oracle}} --key id {SAVE} --maximize"
    yield Case(
        "target/postshift/row-by-row",
        Input(MILLION, "adult"),
        f"{postshift} 'geomean(gmean, by=sex)' --using spouse --using private",
        checks.same_gmean,
        ROWWISE,
        Target(times_as_fast=30),
        oracle=Input(1500, "adult_oracle"),
    )
    yield Case(
        "target/postshift/ten-classes",
        Input(MILLION, "multiclass", classes=10),
        f"{postshift} accuracy --score 'p_*'",
        checks.more_accurate,
        target=Target(megabytes=1000),
        oracle=replace(ORACLE, kind="multiclass", classes=10),
    )
    yield Case(
        "target/postshift/thirty-classes",
        Input(100_000, "multiclass", classes=30),
        f"{postshift} macro_f1 --score 'p_*'",
        checks.more_accurate,
        target=Target(beside=("target/postshift/ten-classes", 6, None)),
        oracle=replace(ORACLE, rows=5000, kind="multiclass", classes=30),
    )
    yield Case(
        "target/prepend/brute-force",
        Input(MILLION, "candidates"),
        f"{MANY_CANDIDATES} --epsilon 0.02 {SAVE}",
        checks.same_error,
        BRUTE_FORCE,
        Target(times_as_fast=30),
    )
    yield Case(
        "target/prepend/20-candidates",
        Input(10 * MILLION, "candidates"),
        f"{MANY_CANDIDATES} {SAVE}",
        checks.more_accurate,
        target=Target(megabytes=1000),
    )
    yield _target(COMPARE, "20-models", None, COMPARE.data, megabytes=250)
    for network in ("cenet", "wasserstein"):
        yield Case(
            f"target/regress/{network}",
            Input(1400, "crime"),
            f"fairpost regress {{input}} --method {network} --feature 'x_*' --group group {SAVE}",
            checks.explains_the_label,
            target=Target(seconds=1.5),
        )


def _methods() -> Iterator[Case]:
    """The methods that no target covers."""
    data = Input(MILLION, features=4)
    derandomize = "fairpost derandomize {input} -o {output} --method"
    constrain = f"fairpost constrain {{input}} {PARITY}"
    features = "--feature 'x_*'"
    for name, command, check in [
        ("derandomize/threshold", f"{derandomize} threshold", checks.thresholded),
        (
            "derandomize/cluster",
            f"{derandomize} cluster {features} --clusters 200",
            checks.near_the_scores,
        ),
        ("constrain/no-key", f"{constrain} --using sex {SAVE}", checks.parity),
        ("constrain/features", f"{constrain} {features} --key id {SAVE}", checks.parity),
        ("regress/features", f"{REGRESS.command} {features}", checks.lower_squared_error),
    ]:
        yield Case(f"method/{name}", data, command, check)
    yield Case(
        "method/prepend/experts",
        Input(MILLION, "candidates"),
        f"{MANY_CANDIDATES} --method experts --key id {SAVE}",
        checks.more_accurate,
    )


def _python_interface() -> Iterator[Case]:
    """On a pandas frame. The time includes importing pandas and reading the file with it."""
    gaps = list(checks.GAPS.values())
    report = f"fairpost.report(rows, decision='old_decision', group=['sex', 'race'], metric={gaps})"
    for name, code, check in [
        ("report", f"print(render({report}, 'json'))", checks.same_gaps),
        (
            "derandomize",
            "fairpost.derandomize(rows, key='id', output=sys.argv[2])",
            checks.same_lottery,
        ),
    ]:
        program = (
            "import sys, pandas, fairpost; from fairpost.reports.formats import render; "
            f"rows = pandas.read_parquet(sys.argv[1]); {code}"
        )
        command = f"python -c {shlex.quote(program)} {{input}} {{output}}"
        yield Case(f"method/python/{name}", Input(2 * MILLION), command, check)


def _shapes() -> Iterator[Case]:
    """One thing changes at a time from the plain file."""
    plain = Input(2 * MILLION)
    shapes = {
        "plain": plain,
        "csv": replace(plain, suffix="csv"),
        "pipe": replace(plain, suffix="csv"),
        "uuid": replace(plain, key="uuid"),
        "2-groups": replace(plain, groups=2),
        "1000-groups": replace(plain, groups=1000),
        "200-columns": Input(100_000, features=194),
        "small": Input(10_000),
    }
    for case in (REPORT, DERANDOMIZE, APPLY, CONSTRAIN, POSTSHIFT, PREPEND, REGRESS):
        for name, data in shapes.items():
            shaped = replace(case, name=f"shape/{case.name}/{name}", data=data)
            yield _piped(shaped) if name == "pipe" else shaped


def _piped(case: Case) -> Case:
    command = case.command.replace("{input}", "-").replace("-o {output}", "-o -")
    return replace(case, command=command, piped=True)


def _huge() -> Iterator[Case]:
    """Ten times the rows: at most eleven times as long, in the same memory give or take a fifth."""
    against = replace(
        REPORT,
        name="report-against",
        command=f"{REPORT.command} --against {{oracle}}",
        oracle=replace(STANDARD, seed=1),
    )
    finding = Case(
        "report-find-groups",
        MISCALIBRATED,
        "fairpost report {input} --find-groups 'g_*' --find-groups age --format json",
        checks.a_worse_group,
    )
    fits = (DERANDOMIZE, CONSTRAIN, CALIBRATE, POSTSHIFT, PREPEND, REGRESS)
    for case in (REPORT, against, finding, CHECK, COMPARE, *fits, APPLY):
        smaller = replace(case, name=f"huge/{case.name}/10-million")
        megabytes = 500 if case is CALIBRATE else 250
        yield smaller
        yield replace(
            case,
            name=f"huge/{case.name}/100-million",
            data=replace(case.data, rows=100 * MILLION),
            target=Target(megabytes=megabytes, beside=(smaller.name, 11, 1.2)),
        )


CASES = [*_targets(), *_methods(), *_python_interface(), *_shapes(), *_huge()]
CASES.append(_finding("hungry/report/sliceline", "SliceLine", MILLION))
