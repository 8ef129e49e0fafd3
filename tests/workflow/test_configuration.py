import json
import re

import jsonschema
import pytest
import yaml
from support import ROOT, cli

from pdfscan.config import bundled_names, bundled_text, load_config
from pdfscan.config.layers import Layer, dotted
from pdfscan.config.slots import Slot
from pdfscan.errors import InputError
from pdfscan.sections import Section
from pdfscan.textfiles import parse_settings, parse_yaml


def write(tmp_path, text, name="mine.yaml"):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


def test_mappings_merge_lists_replace_and_null_removes(tmp_path):
    text = "extends: default\nobservables: {gluon: {q: 10}, rs: null}\nmeta_combine: {inputs: [self]}\n"
    config = load_config(write(tmp_path, text), ["sample.train=1e3", "datasets.HERA=null"])
    assert (config.name, config.observables["gluon"].x, config.observables["gluon"].q) == ("mine", 0.01, 10)
    assert "rs" not in config.observables and "HERA" not in config.datasets and len(config.datasets) == 14
    assert [entry.set for entry in config.meta_combine.inputs] == ["self"] and config.sample.train == 1000


def test_yaml_as_people_type_it(tmp_path):
    text = "\ufeff# mine\r\n---\r\nextends: Default\r\n\r\ntheory: {order: NLO}\r\n"
    text += "observables:\r\n  7: {pdf: G, x: 1e-3, q: '10'}\r\nlm_scan: {observables: 7}\r\n"
    config = load_config(write(tmp_path, text))
    assert (config.theory.order, config.observables["7"].x, config.observables["7"].q) == ("nlo", 0.001, 10)
    assert config.lm_scan.observables == ["7"]


def test_numbers_are_decimal_and_names_stay_as_typed(tmp_path):
    text = "name: 695e0514\nobservables:\n  0.1: {pdf: g, x: .1, q: 010, label: 1.50}\n"
    text += "  0.10: {pdf: u, x: 0.1, q: 1_000, label: no}\n  on: {pdf: d, x: 0.1, q: 3, label: 2024-01-01}\n"
    text += "lm_scan: {observables: [0.10, on], ratio_map: yes}\nparametrisation: {positivity: Off}\n"
    config = load_config(write(tmp_path, text), ["seed=010", "submit.account=0123", "hessian.name=1e5"])
    found = {name: (one.q, one.label) for name, one in config.observables.items()}
    assert found == {"0.1": (10, "1.50"), "0.10": (1000, "no"), "on": (3, "2024-01-01")}
    assert (config.name, config.seed, config.submit.account, config.hessian.name) == (
        "695e0514",
        10,
        "0123",
        "1e5",
    )
    assert config.lm_scan.observables == ["0.10", "on"] and config.lm_scan.ratio_map
    assert config.parametrisation.positivity is False


def test_a_heading_whose_lines_are_commented_out_changes_nothing(tmp_path):
    config = load_config(
        write(tmp_path, "extends: pion\nname: pion\ntolerance:\n  # delta_chi2: 4\ndatasets:\n")
    )
    assert (config.tolerance.delta_chi2, config.tolerance.confidence) == (1, 68)
    assert config == load_config("pion")


def test_null_switches_off_a_setting_that_allows_none_beside_its_default(tmp_path):
    class Inner(Section):
        width: float | None = 1.0
        centre: float = 0.5

    class Outer(Section):
        priors: Inner | None = Inner()

    def result(base, update):
        return Outer.model_validate(Layer(update, tmp_path).over(base, Slot([Outer]))).priors

    for base in ({}, {"priors": {"width": 3, "centre": 2}}):
        assert (
            result(base, parse_settings("priors: null", "")) is result(base, dotted("priors", None)) is None
        )
        assert result(base, parse_settings("priors: {width: ~, centre: null}", "")) == Inner(width=None)
        assert result(base, dotted("priors.width", None)).width is None
    assert result({"priors": None}, dotted("priors.width", 3)) == Inner(width=3)


def test_dotted_keys_reach_into_lists_and_removing_creates_nothing():
    settings = ["lm_scan.bands.0.q=10", "datasets.HERA.nnpdf.0=null", "pseudodata.seed=null"]
    config = load_config("baseline", settings)
    assert [(one.q, one.confidence) for one in config.lm_scan.bands] == [(10, 68)]
    assert config.datasets["HERA"].nnpdf == load_config("default").datasets["HERA"].nnpdf[1:]
    assert config.pseudodata is None


def test_a_mapping_that_merges_another_can_itself_be_merged():
    text = "a: {b: {c: &one {<<: {x: 1}, x: 2}}}\nd: {<<: *one}"
    assert parse_yaml(text, "") == {"a": {"b": {"c": {"x": 2}}}, "d": {"x": 2}}


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("tolerence", None, "tolerence: unknown key; did you mean 'tolerance'?"),
        ("tolerence.kind", None, "tolerence.kind: unknown key"),
        ("theory.ordr", None, "theory.ordr: unknown key; did you mean 'order'?"),
        ("theory", {"ordr": None}, "theory.ordr: unknown key"),
        ("datasets.HERAA.variant", None, "none of this name; did you mean 'HERA'?"),
        ("observables.glon", None, "none of this name; did you mean 'gluon'?"),
        ("parametrisation.fixed.g_a5", None, "there is none of this name"),
        ("lm_scan.weights.HERA", True, "lm_scan.weights.HERA: must be a number"),
        ("meta_combine.inputs.weight", 2, "is a list; name an item by its number"),
        ("meta_combine.inputs.2", "self", "the list has no item 2"),
    ],
)
def test_a_slip_is_refused_in_python_and_on_the_command_line(key, value, message):
    for settings in ({key: value}, [f"{key}={json.dumps(value)}"]):
        with pytest.raises(InputError, match=re.escape(message)):
            load_config("default", settings)


@pytest.mark.parametrize(
    ("config", "setting", "meant"),
    [("pion", "targets.tungstn=MySet", "tungsten"), ("smeft", "theory_parameters.Wilson.fixed=0", "wilson")],
)
def test_a_misspelt_change_to_an_inherited_entry_is_refused(config, setting, meant):
    with pytest.raises(InputError, match=f"no data set uses it; did you mean '{meant}'"):
        load_config(config, [setting])


def test_paths_are_relative_to_the_file_that_names_them(tmp_path):
    data = write(tmp_path, "value,stat\n1,1\n", "base/data.csv")
    write(
        tmp_path, "datasets: {mine: {csv: data.csv, theory: {process: hh, sqrt_s: 13000}}}", "base/base.yaml"
    )
    assert load_config(write(tmp_path, "extends: base/base.yaml")).datasets["mine"].csv == str(data.resolve())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample: {trian: 5}", "sample.trian: unknown key; did you mean 'train'?"),
        ("sample: {train: many}", "sample.train: should be a valid integer"),
        ("sample: {train: yes}", "sample.train: must be a number"),
        ("sample: {train: 1e7}", "sample.train: should be less than or equal to 100000"),
        ("lm_scan: {points: 5000}", "lm_scan.points: should be less than or equal to 1001"),
        ("sample: 3", "sample: should hold 'key: value' settings"),
        ("tolerance: {delta_chi2: .nan}", "tolerance.delta_chi2: should be a finite number"),
        ("observables: {a: {pdf: g, x: 2, q: 3}}", "observables.a.x: should be less than 1"),
        ("observables: {a: {x: 0.1}}", "observables.a: needs one of the keys"),
        ("observables: {a: {process: hh}}", "observables.a.sqrt_s: is missing"),
        ("observables: {a: {pdf: top, x: 0.1, q: 3}}", "observables.a: 'top' is no parton"),
        ("observables: {a: {pdf: g, x: 0.1, q: 1}}", "observables.a: Q = 1 GeV is outside"),
        ("observables: {a: {pdf: 'open(g)', x: 0.1, q: 3}}", "observables.a: 'open(g)' is not allowed"),
        ("observables: {a: {grid: mine.lz4}}", "observables.a.grid.0: 'mine.lz4' was not found"),
        (
            "lm_scan: {observables: [glon]}",
            "lm_scan.observables: 'glon' is not defined; did you mean 'gluon'?",
        ),
        ("datasets: {NOWHERE_X: {}}", "datasets.NOWHERE_X.theory: is missing"),
        ("datasets: {HERAA: null}", "none of this name; did you mean 'HERA'?"),
        ("observables: {a: {expression: 2 * glon}}", "observables.a: there is no observable 'glon'"),
        ("datasets: {HERA: {variant: newest}}", "datasets.HERA: 'variant' of"),
        ("parametrisation: {fixed: {a9: 1}}", "parametrisation: fixed: no parameter 'a9'"),
        ("seed: 1\nseed: 2", "line 3: the key 'seed' appears twice"),
        ("sample:\n\ttrain: 5", "not tabs"),
        ("theory: {order:nlo}", "theory.order:nlo: has no value; write 'key: value', with a space"),
        ("tolerance: {kind=fixed}", "tolerance.kind=fixed: has no value"),
        ("observables: {gluon: {q: 91,2}}", "observables.gluon.2: is a key without a value; write numbers"),
        ("tolerance:\n  delta_chi2:", "tolerance.delta_chi2: has no value"),
        ("tolerence:", "tolerence: unknown key; did you mean 'tolerance'?"),
        (
            "datasets:\n  HERA:\n  #  weight: 2",
            "datasets.HERA: has no value; give one, or {} for the defaults",
        ),
        ("lm_scan:\n  ratio_map:", "lm_scan.ratio_map: has no value"),
        ("lm_scan: {bands: [{q:10}]}", "lm_scan.bands.0.q:10: has no value"),
        ("lm_scan:\n  observables:\n  - gluon\n  -", "lm_scan.observables.1: has no value"),
        ("submit: {hours: 12:00:00}", "submit.hours: should be a valid number"),
        (
            "observables: {a: {pdf: g(0.1, 10)}}",
            "observables.a.10): unknown key; text with a comma needs quotes",
        ),
        ("name:\xa0mine\nseed: 2", "line 2 has a no-break space"),
        ("```", "line 2: found character that cannot start any token, in '```'"),
        ("seed: 0x10", "seed: should be a valid integer"),
        ("name: &a [*a]", "refers to itself"),
    ],
)
def test_a_bad_configuration_is_one_line_before_any_work(tmp_path, text, message):
    path = write(tmp_path, f"extends: default\n{text}\n")
    assert message in cli("run", path, "--run-dir", tmp_path / "run", status=2)
    assert not list((tmp_path / "run").glob("*/v*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "defualt"], "did you mean 'default'?"),
        (["run", "default", "--set", "seed"], "write KEY=VALUE"),
        (["run", "default", "--set", "tolerance="], "--set: tolerance: has no value"),
        (["run", "default", "--set", "theory={order:nlo}"], "theory.order:nlo: has no value"),
        (["train", "default", "--shard", "4/4"], "0 <= I < N"),
        (["predict", "default", "--pdf", "NoSuchSet"], "no PDF set 'NoSuchSet'"),
        (["report", "default"], "has no current results"),
        (["init", "nothing"], "no bundled configuration"),
    ],
)
def test_bad_arguments(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert message in cli(*arguments, status=2)


@pytest.mark.parametrize("name", bundled_names())
def test_init_writes_an_equal_configuration_that_fits_the_schema(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    cli("init", name)
    assert load_config(f"{name}.yaml").model_dump(exclude={"datasets"}) == load_config(name).model_dump(
        exclude={"datasets"}
    )
    assert list(load_config(f"{name}.yaml").datasets) == list(load_config(name).datasets)
    assert "exists already" in cli("init", name, status=2)
    jsonschema.validate(
        parse_yaml(bundled_text(name), name), json.loads((ROOT / "docs/config.schema.json").read_text())
    )


def test_the_published_schema_is_current_and_strict():
    schema = json.loads(cli("schema"))
    assert set(schema["properties"]) == set(
        json.loads((ROOT / "docs/config.schema.json").read_text())["properties"]
    )
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load("sample: {trian: 5}"), schema)
