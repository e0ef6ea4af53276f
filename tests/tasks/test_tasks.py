import functools
import http.server
import importlib
import shutil
import threading

import numpy as np
import pytest

from slic_jax import tasks  # isort: skip (first, to quieten TensorFlow)

import seqio
import tensorflow as tf
import tensorflow_datasets as tfds

from slic_jax.data import layouts, sources
from slic_jax.data.batching import INPUTS, TARGETS
from slic_jax.data.calibrated_math import learn_vocabulary
from slic_jax.data.corpus import Corpus
from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.sources import Sources
from slic_jax.errors import InputError
from slic_jax.tasks.reading import read_task
from slic_jax.tasks.tldr import SummarizeFromFeedback, download
from tests.samples import own_comparisons, own_posts, release_post, write_jsonl, write_release


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a release of our own on loopback, in place of the official one."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    release = write_release(tmp_path / "served", sources.COMPARISON_BATCHES)
    handler = functools.partial(Handler, directory=release)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        monkeypatch.setattr(sources, "RELEASE_URL", f"http://127.0.0.1:{running.server_port}")
        # TFDS reads TFDS_DATA_DIR on import. Our release must never pass for the user's real one.
        monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
        assert SummarizeFromFeedback(config="posts").data_dir.startswith(str(tmp_path))
        yield release, requests
        running.shutdown()


def sizes(kind, release):
    corpus = Corpus(Sources(data_dir=str(release)), download=None)
    found = {split: len(getattr(corpus, kind)(split)) for split in ("train", "validation", "test")}
    return {split: count for split, count in found.items() if count}


def rows_of(name, lengths=None, split="train"):
    dataset = seqio.get_mixture_or_task(name).get_dataset(lengths, split, shuffle=False)
    return list(dataset.as_numpy_iterator())


def test_the_release_is_downloaded_once_and_no_bucket_is_asked(server, monkeypatch):
    asked = []
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "exists", asked.append)
    _, requests = server
    for _ in range(2):
        tasks.register()
        posts = read_task("tldr_sft", "test", layouts.parse_post)
        comparisons = read_task("tldr_ranking", "validation", layouts.parse_comparison)
        assert posts == [layouts.parse_post(release_post(name)) for name in ("test0", "test1")]
        assert [(one.id, one.chosen) for one in comparisons] == [
            (f"{batch}-a", "first") for batch in sources.COMPARISON_BATCHES
        ]
        assert len(requests) == len(set(requests)) == 3 + 20
    assert not asked


def test_a_failed_download_names_the_file(server):
    release, _ = server
    (release / "datasets/tldr_3_filtered/valid.jsonl").unlink()
    with pytest.raises(InputError, match=r"Cannot get the TL;DR posts: .*valid\.jsonl"):
        download("posts")


def test_a_changed_local_release_is_read_again(tmp_path):
    release = write_release(tmp_path)
    train = release / "datasets/tldr_3_filtered/train.jsonl"
    assert sizes("posts", release)["train"] == 2
    write_jsonl(train, [release_post("only")])
    assert sizes("posts", release)["train"] == 1
    write_jsonl(train, [release_post("good"), {"post": "No title."}])
    with pytest.raises(InputError, match=r"train\.jsonl, row 2: missing column 'subreddit'"):
        sizes("posts", release)


def test_the_real_sample_and_its_oddities(real_data, tmp_path):
    release = str(real_data / "tldr")
    assert sizes("posts", release) == {
        "train": 1961,
        "validation": 200,
        "test": 200,
    }
    assert sizes("comparisons", release) == {"train": 1356, "validation": 415}
    # Twelve rows of news, and five of Reddit with no id.
    shutil.copytree(real_data / "tldr_oddities", tmp_path / sources.COMPARISONS_FOLDER)
    assert sizes("comparisons", tmp_path) == {"validation": 1, "test": 4}


def test_features_are_the_trainers_and_seqio_cuts_nothing(tmp_path):
    long = {"prompt": "word " * 500 + "TL;DR:", "split": "train"}
    post = long | {"reference": "dog " * 100}
    comparison = long | {"chosen": "good " * 100, "rejected": "bad"}
    tasks.register(
        Sources(
            posts=str(write_jsonl(tmp_path / "posts.jsonl", [post])),
            comparisons=str(write_jsonl(tmp_path / "comparisons.jsonl", [comparison])),
        )
    )
    vocabulary = seqio.get_mixture_or_task("tldr_sft").output_features["inputs"].vocabulary
    featurizer = Featurizer(vocabulary.wrapped(), Budget(prompt=64, summary=32))
    assert vocabulary.vocab_size == 32100
    assert vocabulary.decode_tf(vocabulary.encode_tf(tf.constant("a dog"))) == "a dog"

    (row,) = rows_of("tldr_sft", {"inputs": 64, "targets": 32})
    (expected,) = featurizer.sft([layouts.parse_post(post)]).rows
    np.testing.assert_array_equal(row["inputs"], expected[INPUTS])
    np.testing.assert_array_equal(row["targets"], expected[TARGETS])

    rows = rows_of("tldr_ranking", {"inputs": 128, "targets": 2})
    expected = featurizer.ranking([layouts.parse_comparison(comparison)]).rows
    assert [row["inputs"].tolist() for row in rows] == [one[INPUTS].tolist() for one in expected]
    assert [row["targets_pretokenized"] for row in rows] == [b"A", b"B"]

    (row,) = rows_of("tldr_calibration", {"inputs": 64, "targets": 3, "chosen": 3, "rejected": 3})
    texts = [vocabulary.decode(row[name]) for name in ("targets", "chosen", "rejected")]
    assert texts == ["dog dog", "good good", "bad"]


def test_a_t5x_feature_converter_takes_the_tasks(tmp_path):
    tasks.register(Sources(data_dir=str(write_release(tmp_path))))
    converter = seqio.EncDecFeatureConverter(pack=False)
    dataset = seqio.get_dataset(
        "tldr_ranking", {"inputs": 256, "targets": 2}, converter, shuffle=True
    )
    assert [row[INPUTS].shape for row in dataset.as_numpy_iterator()] == [(256,), (256,)]


def test_y_ref_is_the_preferred_summary_where_the_post_has_none(tmp_path):
    posts = write_jsonl(tmp_path / "posts.jsonl", own_posts(3))
    comparisons = write_jsonl(tmp_path / "comparisons.jsonl", own_comparisons(2))
    tasks.register(Sources(posts=str(posts), comparisons=str(comparisons)))
    (row,) = rows_of("tldr_calibration")
    np.testing.assert_array_equal(row["targets"], row["chosen"])


def test_a_task_written_for_t5x_is_read_through_its_preprocessors():
    features = seqio.get_mixture_or_task("tldr_sft").output_features
    rows = {"question": ["Why?"], "answer": ["Because."]}
    seqio.TaskRegistry.add(
        "someone_elses",
        seqio.FunctionDataSource(
            lambda split, shuffle_files: tf.data.Dataset.from_tensor_slices(rows), ["train"]
        ),
        features,
        [
            functools.partial(
                seqio.preprocessors.rekey, key_map={"inputs": "question", "targets": "answer"}
            ),
            seqio.preprocessors.tokenize,
        ],
    )
    (post,) = read_task("someone_elses", "train", layouts.parse_post)
    assert (post.prompt, post.reference) == ("Why?", "Because.")
    with pytest.raises(InputError, match="someone_elses, train row 1: missing column 'chosen'"):
        read_task("someone_elses", "train", layouts.parse_comparison)
    with pytest.raises(InputError, match="Did you mean someone_elses"):
        read_task("someone_else", "train", layouts.parse_post)


def test_tensorflow_is_shown_no_accelerator(monkeypatch):
    devices, shown = {"CPU": ["cpu"], "GPU": ["gpu"], None: ["cpu", "gpu"]}, []
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind=None: devices[kind])
    monkeypatch.setattr(tf.config, "set_visible_devices", shown.append)
    importlib.reload(tasks)
    assert shown == [["cpu"]]


def test_calibrated_math_is_served_and_any_right_answer_counts():
    tasks.register(vocabulary=learn_vocabulary(512, []))
    task = seqio.get_mixture_or_task("calibrated_math_multi_answer")
    rows = rows_of(task.name, {"inputs": 64, "targets": 16}, "validation")
    asked = [row for row in rows if b"number smaller" in row["inputs_pretokenized"]]
    targets = [task.postprocess_fn("", example=row, is_target=True) for row in asked]
    assert 100 < len(rows) < 220
    assert [task.metric_fns[0](targets, [x] * len(asked)) for x in ("-3", "1000")] == [
        {"accuracy": 100},
        {"accuracy": 0},
    ]
