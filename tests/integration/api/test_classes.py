"""Classes as architectures. The cells run in an IPython shell, which stores no file."""

import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell

import harness
from harness import HarnessError
from harness.architectures.majority import Majority
from harness.experiments.class_plugins import register_architectures
from harness.systems.class_source import generate_module_source
from harness.utils.modules import execute_source

IMPORTS = """
import harness
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
"""
BAYES = """
class WordBayes(harness.ScikitLearnPipeline):
    space = {"alpha": harness.Parameter(ALPHA, search=harness.Range(0.1, 10))}

    @staticmethod
    def build_estimator(config):
        return make_pipeline(CountVectorizer(stop_words=STOP), MultinomialNB(alpha=config["alpha"]))
"""
FIELD_CLASSES = {
    "dataclass": ("@dataclass\nclass Options:\n    size: int = 3", "Options().size"),
    "frozen dataclass with slots": (
        "@dataclass(frozen=True, slots=True)\nclass Options:\n    size: int = 3",
        "Options().size",
    ),
    "default factory": (
        "@dataclass\nclass Options:\n    size: int = field(default_factory=lambda: 3)",
        "Options().size",
    ),
    "dataclass with a method": (
        "@dataclass\nclass Options:\n    size: int = 1\n"
        "    def triple(self) -> int:\n        return 3 * self.size",
        "Options().triple()",
    ),
    "annotations": ("class Options:\n    size: int = 3", "Options.size"),
    "named tuple": ("class Options(typing.NamedTuple):\n    size: int = 3", "Options().size"),
    "typed dict": ("class Options(typing.TypedDict):\n    size: int", "Options(size=3)['size']"),
    "enum": ("class Options(enum.IntEnum):\n    SIZE = 3", "Options.SIZE"),
}


@pytest.fixture
def run_cells(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    shell = InteractiveShell()

    def run_in_shell(*cells):
        for cell in cells:
            shell.run_cell(cell, store_history=True).raise_error()
        return shell.user_ns

    run_in_shell(IMPORTS, "ALPHA, STOP = 1.0, ['tea']")
    return run_in_shell


def test_the_module_has_what_the_class_uses_and_nothing_else(run_cells):
    namespace = run_cells(
        "import re, functools, xml.dom.minidom, numpy as np\nsecret = 'unused'",
        "WORDS = {'b'}\nPATTERN = re.compile('x+', re.I)",
        "WORDS.add('a')\nshout = lambda text: text.upper()",
        "@functools.cache\ndef clean(text):\n    return shout(PATTERN.sub('', text))",
        "class Base:\n    def run(self):\n        return clean('aX'), WORDS, np.e, xml.dom.minidom",
        "class Child(Base):\n    size = 1",
        "class Child(Base):\n    size = 2",
    )
    source = generate_module_source(namespace["Child"])
    child = execute_source(source.encode(), "child.py").Child()
    assert (child.size, child.run()) == (2, namespace["Child"]().run())
    assert "import xml.dom.minidom" in source
    assert "secret" not in source and "sklearn" not in source


@pytest.mark.parametrize("name", FIELD_CLASSES)
def test_a_class_of_annotated_fields_is_written(run_cells, name):
    """On Python 3.14, such a class has a method that the compiler generated."""
    definition, expression = FIELD_CLASSES[name]
    namespace = run_cells(
        "import enum, typing\nfrom dataclasses import dataclass, field",
        definition,
        f"class Model:\n    def get_size(self) -> int:\n        return {expression}",
    )
    source = generate_module_source(namespace["Model"])
    assert execute_source(source.encode(), "model.py").Model().get_size() == 3


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("del STOP", "it uses STOP, which is not defined"),
        (
            "import pandas\nSTOP = pandas.DataFrame()",
            "STOP, which is an object of type DataFrame",
        ),
        ("STOP = [CountVectorizer()]", "uses STOP, which holds an object of type CountVectorizer"),
        ("exec('def STOP(): pass')", "uses STOP, which has no source code"),
        ("import types\nSTOP = types.ModuleType('mine')", "module mine, which belongs to no inst"),
        ("ALPHA = 2.0", "WordBayes.space is not what its source code gives now"),
        ("WordBayes.splits_pairs = False", "WordBayes.splits_pairs is not what its source"),
    ],
)
def test_what_cannot_be_written_is_named(run_cells, tmp_path, cell, message):
    with pytest.raises(HarnessError, match=message):
        harness.check(run_cells(BAYES, cell)["WordBayes"], workspace=tmp_path / "workspace")
    assert not (tmp_path / "workspace").exists()


def test_a_network_meets_its_base_class(run_cells, tmp_path):
    cell = """
from harness import nn
class MeanNet(harness.Network):
    def __init__(self, config, width, outputs):
        super().__init__()
        self.output = nn.Dense(width, outputs)

    def forward(self, words):
        return self.output(nn.global_mean(words))
"""
    classes = [run_cells(cell)["MeanNet"], Majority, "tfidf"]
    names = register_architectures(classes, harness.Workspace(tmp_path))
    assert names == ["mean-net", "majority", "tfidf"]


def test_a_file_that_the_user_wrote_or_edited_is_kept(run_cells, tmp_path):
    workspace = harness.Workspace(tmp_path)
    namespace = run_cells(BAYES, "class Tfidf(WordBayes): pass")
    with pytest.raises(HarnessError, match="'tfidf', which is the name of"):
        register_architectures(namespace["Tfidf"], workspace)
    register_architectures(namespace["WordBayes"], workspace)
    path = tmp_path / "architectures" / "word_bayes.py"
    path.write_text(edited := f"{path.read_text()}# edited\n")
    with pytest.raises(HarnessError, match="'word-bayes', which is the name of"):
        register_architectures(namespace["WordBayes"], workspace)
    assert path.read_text() == edited


def test_a_model_outlives_the_redefinition_of_its_class(run_cells, sweep, workspace_root):
    sweep(arch=run_cells(BAYES)["WordBayes"], trials=1, seeds=1)
    expected = harness.predict("toy", ["lovely tea"], workspace=workspace_root)
    redefined = run_cells("STOP = ['lovely']", BAYES)["WordBayes"]
    register_architectures(redefined, harness.Workspace(workspace_root))
    assert "lovely" in (workspace_root / "architectures" / "word_bayes.py").read_text()
    assert harness.predict("toy", ["lovely tea"], workspace=workspace_root).equals(expected)
    planned = sweep(arch=(), embeddings="learnt", dry_run=True)
    assert "word-bayes" not in set(planned["system"])
