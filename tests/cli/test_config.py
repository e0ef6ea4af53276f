import dataclasses
import math
import shutil

import jax
import pytest

from slic_jax.cli import bindings
from slic_jax.cli.confidence_config import load_verbalization
from slic_jax.cli.config import SHIPPED, load_recipe
from slic_jax.errors import InputError
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.runs.fingerprint import fingerprint
from slic_jax.t5.network import T5

#: Millions of parameters, as the checkpoints on the hub have them.
SIZES = {
    **{"t5_small": 60.5, "t5_base": 223, "t5_large": 738, "t5_3b": 2852, "t5_11b": 11307},
    **{
        f"{family}_{size}": millions
        for family in ("t5_1_1", "flan_t5")
        for size, millions in {
            "small": 77,
            "base": 248,
            "large": 783,
            "xl": 2850,
            "xxl": 11135,
        }.items()
    },
}


def with_model(name):
    return load_recipe(["runs/slic_hf.gin", f"models/{name}.gin"], ["MODEL_DIR=unused"])[0]


@pytest.mark.parametrize("name", [path.name for path in sorted(SHIPPED.glob("*.gin"))])
def test_each_recipe_parses_and_its_saved_form_makes_it_again(name, tmp_path):
    load = load_verbalization if name.startswith("verbalize") else load_recipe
    recipe, config = load([name])
    (tmp_path / "saved.gin").write_text(config)
    assert load([str(tmp_path / "saved.gin")]) == (recipe, config)


def test_the_base_recipe_has_the_papers_settings():
    recipe = with_model("t5_large")
    trainings = recipe.sft_training, recipe.ranker_training, recipe.calibration_training
    assert [(one.learning_rate, one.batch_size) for one in trainings] == [
        (1e-3, 32),
        (1e-3, 128),
        (1e-5, 32),
    ]
    sampling = recipe.sampling
    assert (sampling.num_samples, sampling.temperature, sampling.top_k) == (8, 0.7, 40)
    assert (recipe.objective.loss.margin, recipe.decoding.num_beams) == (1.0, 4)


def test_every_model_file_is_tested():
    assert {path.stem for path in SHIPPED.glob("models/*.gin")} == {*SIZES, "t5_1_0", "t5_1_1"}


@pytest.mark.parametrize("name", SIZES)
def test_model_files_have_the_published_sizes(name):
    shapes = T5(with_model(name).generator.architecture).param_shapes()
    count = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(shapes))
    assert count / 1e6 == pytest.approx(SIZES[name], rel=0.003)


@pytest.mark.parametrize("name", ["t5_small", "flan_t5_small"])
def test_model_files_agree_with_the_hub(name):
    generator = with_model(name).generator
    assert Checkpoint.open(generator.checkpoint).config == generator.architecture
    random = dataclasses.replace(generator, checkpoint=None).open("generator", 0)
    assert random.vocabulary.size == 32100


@pytest.mark.parametrize(
    ("typed", "path"),
    [
        ("runs/a b", "runs/a b"),
        ("'runs/a'", "runs/a"),
        ('"a"', "a"),
        ("2027", "2027"),
        ("a#1", "a#1"),
    ],
)
def test_a_path_needs_no_quotes(typed, path):
    assert load_recipe(["smoke.gin"], [f"MODEL_DIR={typed}"])[0].model_dir == path


def test_overrides_reach_their_stage():
    overrides = ["MARGIN=2", "DTYPE=bfloat16", "ranker/Training.optimizer=@AdamW()", "AdamW.b1=0.5"]
    recipe, _ = load_recipe(["smoke.gin"], overrides)
    assert recipe.objective.loss.margin == 2
    assert recipe.ranker.dtype == "bfloat16"
    assert recipe.ranker_training.optimizer.b1 == 0.5
    assert type(recipe.sft_training.optimizer).__name__ == "Adafactor"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("NUM_CANDIDATE=4", "does not use NUM_CANDIDATE. Did you mean NUM_CANDIDATES?"),
        ("model_dir=x", "Did you mean MODEL_DIR?"),
        ("sft/Training.learning_rat=1", "Did you mean learning_rate?"),
        ("Trainng.steps=1", "Did you mean Training?"),
        ("stf/Training.steps=1", "this recipe has no scope stf. Did you mean sft?"),
        ("Training.batch_size=4", "Training.batch_size has no effect"),
        ("AdamW.b1=0.5", "AdamW.b1 has no effect"),
        ("T5Config.dropout_rate=0.1", "dropout_rate"),
        ("BATCH_SIZE=0", "batch_size is 0: it should be greater than 0"),
        ("BATCH_SIZE=many", "batch_size is 'many': it should be a valid integer"),
        ("NUM_CANDIDATES=1", "a pair needs at least 2"),
        ("DTYPE=float16", "'float32' or 'bfloat16'"),
        ("MAX_PROMPT_TOKENS=8", "between 64 and 8192"),
        ("candidates/Decoding.max_new_tokens=99", "do not fit"),
        ("MARGIN=%ABSENT", "ABSENT"),
        ("Recipe.judge=@absent", "absent"),
        ("MARGIN", "needs a value"),
    ],
)
def test_a_bad_override_is_refused_in_one_line(override, message):
    with pytest.raises(InputError) as caught:
        load_recipe(["smoke.gin"], [override])
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("MARGN = 2", "Did you mean MARGIN?"),
        ("include 'demmo.gin'", "Did you mean demo.gin?"),
        ("MARGIN = = 2", r"inner\.gin, line 2"),
        ("calibrate/RankLoss.margin = 2", "no effect in this recipe. Did you mean RankLoss.margin"),
        ("import absent_module", "absent_module"),
        ("include 'outer.gin'", "includes itself"),
    ],
)
def test_a_users_files_are_checked_through_their_includes(tmp_path, line, message):
    (tmp_path / "outer.gin").write_text("include 'inner.gin'\n")
    (tmp_path / "inner.gin").write_text(f"include 'smoke.gin'\n{line}\n")
    with pytest.raises(InputError, match=message):
        load_recipe(["outer.gin"], search_paths=[str(tmp_path)])


def test_an_architecture_is_refused_where_a_checkpoint_decides():
    with pytest.raises(InputError, match="brings its own architecture"):
        load_recipe(["demo.gin", "models/t5_small.gin"], ["T5Config.num_heads=2"])


def test_a_file_among_the_shipped_ones_is_checked_too(tmp_path, monkeypatch):
    shipped = shutil.copytree(SHIPPED, tmp_path / "shipped")
    (shipped / "mine.gin").write_text("include 'smoke.gin'\nNUM_CANDIDATE = 4\n")
    monkeypatch.setattr("slic_jax.cli.config.SHIPPED", shipped)
    with pytest.raises(InputError, match="Did you mean NUM_CANDIDATES"):
        load_recipe(["mine.gin"])


def test_the_users_folders_do_not_hide_the_shipped_files(tmp_path, monkeypatch):
    for name in ("runs", "data"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert load_recipe(["demo.gin"])[0].model_dir == "runs/demo"


def test_a_required_macro_is_named():
    with pytest.raises(InputError, match="MODEL_DIR"):
        load_recipe(["runs/slic_hf.gin", "models/t5_small.gin"])


def test_a_saved_config_takes_an_override_that_displaces_part_of_it(tmp_path):
    saved = tmp_path / "saved.gin"
    saved.write_text(load_recipe(["smoke.gin"])[1])
    recipe, _ = load_recipe([str(saved)], ["sft/Training.optimizer=@AdamW()"])
    assert type(recipe.sft_training.optimizer).__name__ == "AdamW"


def test_a_plug_ins_settings_are_part_of_the_recipe_or_refused(tmp_path, monkeypatch):
    (tmp_path / "own_losses.py").write_text(
        "import dataclasses, gin\n"
        "@gin.register\n@dataclasses.dataclass(frozen=True)\n"
        "class Scaled:\n    scale: float = 1\n    def __call__(self, ranking): ...\n"
        "@gin.register\ndef scaled(ranking, scale=1): ...\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    def load(*lines):
        (tmp_path / "own.gin").write_text("\n".join(["import own_losses", *lines]))
        return load_recipe(["smoke.gin", str(tmp_path / "own.gin")])[0].objective

    one, two = (load("SlicObjective.loss = @Scaled()", f"Scaled.scale = {n}") for n in (1, 2))
    assert fingerprint(one) != fingerprint(two)
    with pytest.raises(InputError, match="should be a dataclass"):
        load("SlicObjective.loss = @scaled", "scaled.scale = 2")


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("t5x/*.gin")), ids=lambda path: path.name)
def test_the_files_for_t5x_parse_even_without_it(path):
    bound, includes = bindings.parse(path.read_text())
    assert bound
    assert all((SHIPPED / name).exists() or name.startswith("t5x/configs/") for name in includes)
