import pytest
import yaml

from clepr.common.errors import InputError
from clepr.methods.files import built_in_names, check_method_names
from clepr.methods.registry import check_methods, run_settings, settings_of
from clepr.project.files import FIXED_FILES, GITIGNORE
from clepr.project.params_text import params_text
from clepr.project.pipeline import pipeline_text
from clepr.project.plan import Options, plan_project, suited_to
from clepr.settings.methods import Training
from clepr.settings.params import parse_params, read_params, study_run
from clepr.settings.presets import preset_params
from clepr.training.loop import learning_rate
from tests.helpers import ROOT

LEAST = {"sets": {"a": {"path": "a"}}, "target": "a"}
RUN = {"method": "clepr", "source": "none", "target": "a"}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"sead": 1}, "`sead` is not a setting. Did you mean `seed`"),
        ({"clepr": {"epoch": 1}}, "`clepr.epoch` is not a setting. Did you mean `epochs`"),
        ({"sets": {"a": {"pth": "a"}}}, "`sets.a.pth`.*`path`"),
        ({"p0": 1.5}, r"`p0` must be a number \(above 0 and at most 1\) or null, not 1.5"),
        ({"p0": float("nan")}, "`p0` must be"),
        ({"seed": True}, "`seed` must be a whole number"),
        ({"spcl": {"epochs": 2.5}}, "`spcl.epochs` must be a whole number"),
        ({"spcl": 3}, "`spcl` is not a setting.*block must hold"),
        ({"size": {"person": [128]}}, "`size.person` must be a list of 2"),
        ({"method": "clpr"}, "no method `clpr`.*Did you mean `clepr`"),
        ({"clpr": {"lr": 1}}, "`clpr` in params.yaml is no setting, nor a method. Did you mean `clepr`"),
        ({"mmt": {"clusters": "many"}}, r"`mmt.clusters` must be a whole number \(at least 2\) or `auto`, not 'many'"),
        ({"version": 9}, "format 9.*Upgrade clepr"),
        ({"preset": "gpu"}, "`preset` must be `demo` or `quick` or `cpu` or `paper`"),
        ({"method": "spcl", "p0": 0.3}, "`p0` is a setting of clepr and p2lr, not of spcl"),
        ({"method": "mmt", "p0": 0.3}, "not of mmt"),
        ({"target": "b"}, "`target` must name one of the sets"),
        ({"clepr": {"bn_group": 24}}, "multiple of `clepr.bn_group`"),
        ({"network": {"ibn": True}}, "needs `network.weights`"),
        ({"sets": {"a; rm": {"path": "a"}}}, "must be a letter followed by"),
        ({"study": {"x": RUN}}, "study.x: add its source `none` to `study_sources`"),
        ({"study": {"x": {"method": "mmt"}}}, "study.x: `source` is missing"),
        ({"study": {"x": RUN | {"spcl": {"k1": 3}}}}, "`spcl` cannot be set by a run of clepr"),
        ({"study": {"x": RUN | {"clepr": {"p0": 3}}}, "study_sources": ["none"]}, "study.x: `clepr.p0` must be"),
    ],
)
def test_a_bad_setting_is_refused_by_name(values, message):
    with pytest.raises(InputError, match=message):
        params = parse_params(LEAST | values)
        check_method_names(params)
        check_methods(params)


def test_numbers_are_read_as_dvc_writes_them():
    assert run_settings(parse_params(LEAST | yaml.safe_load("clepr: {lr: 1e-05}"))).lr == 1e-5


def test_p0_is_the_methods_own_until_it_is_set():
    own = [run_settings(parse_params(LEAST | {"method": method})).p0 for method in ("clepr", "p2lr")]
    assert own == [0.1, 0.3]
    assert run_settings(parse_params(LEAST | {"p0": 0.7})).p0 == 0.7


def test_study_runs_never_read_the_main_experiment():
    study = {"study": {"x": RUN}, "study_sources": ["none"]}
    changed = {"method": "p2lr", "source": "a", "p0": 0.9, "seed": 5}
    assert study_run(parse_params(LEAST | study | changed), "x") == study_run(parse_params(LEAST | study), "x")


def test_the_checkout_is_the_demo_project():
    params = plan_project(Options()).params
    assert (ROOT / "params.yaml").read_text("utf-8") == params_text(params)
    assert (ROOT / "dvc.yaml").read_text("utf-8") == pipeline_text(params)
    assert {name: (ROOT / name).read_text() for name in FIXED_FILES} == FIXED_FILES
    assert (ROOT / ".gitignore").read_text().startswith(GITIGNORE)


@pytest.mark.parametrize(("file", "preset"), [("params-1.yaml", "demo"), ("project-0.2.0/params.yaml", "cpu")])
def test_format_1_opens_whole_and_its_preset_is_found(file, preset):
    params = read_params(ROOT / "tests" / "stored" / file)
    read = yaml.safe_load(params_text(params))
    assert (read["version"], read["preset"]) == (2, preset)
    for key, value in yaml.safe_load((ROOT / "tests" / "stored" / file).read_bytes()).items():
        if key in ("sets", "csv_sets"):
            value = {
                name: {"pattern": None} | {k: v for k, v in entry.items() if k != "images"}
                for name, entry in value.items()
            }
        assert ({name: read[key][name] for name in value} if isinstance(value, dict) else read[key]) == value
    assert settings_of(params, "camera_contrast").dimensions == 128  # the first file lacks it, and paper's is 512


@pytest.mark.parametrize("preset", ["demo", "cpu", "paper"])
def test_a_missing_key_takes_the_value_of_the_projects_preset(preset):
    whole = params_text(preset_params(preset).overlay(LEAST))
    assert params_text(parse_params(LEAST | {"version": 2, "preset": preset})) == whole
    older = {
        key: value
        for key, value in yaml.safe_load(whole).items()
        if key not in ("version", "preset", *built_in_names())
    }
    assert params_text(parse_params(older)) == whole


def test_schedules_suit_the_size():
    small, usual, large = (
        settings_of(suited_to(preset_params("cpu"), images), "clepr") for images in (300, 10_000, 10**6)
    )
    assert (small.steps, usual.steps, large.steps) == (25, 100, 6400)
    assert (small.clusters, small.teacher_momentum) == ("auto", 0.96)


def test_the_pretraining_rate_warms_up_and_decays():
    rates = [learning_rate(preset_params("paper").pretrain, 100 * epoch) for epoch in (0, 10, 39, 40, 70)]
    assert rates == pytest.approx([3.5e-6, 3.5e-4, 3.5e-4, 3.5e-5, 3.5e-6])


def test_the_rate_anneals_to_nothing_over_the_last_share():
    settings = Training(epochs=10, steps=10, lr=1, anneal=0.4)
    assert [learning_rate(settings, step) for step in (0, 60, 80, 99)] == pytest.approx([1, 1, 0.5, 0.025])
