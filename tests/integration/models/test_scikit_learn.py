import os
from dataclasses import replace

import numpy as np
import pytest
import skops.io
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC, LinearSVC

import harness
from harness import HarnessError, ScikitLearnPipeline
from harness.core.contract import Examples
from harness.testing.checks import CHECKS
from harness.testing.toy_data import make_toy_data
from harness.text.pairs import join_pair
from harness.utils.modules import execute_source

PLUGIN = b"""
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from harness import ScikitLearnPipeline

def split_words(text):
    return text.split()

class Bayes(ScikitLearnPipeline):
    def build_estimator(config):
        return make_pipeline(CountVectorizer(analyzer=split_words), MultinomialNB())
"""


def create_architecture(classifier, **vectorizer_options):
    class Pipeline(ScikitLearnPipeline):
        @staticmethod
        def build_estimator(config):
            return make_pipeline(TfidfVectorizer(**vectorizer_options), classifier)

    return Pipeline


def fit_model(architecture, data=None):
    return architecture.fit({}, data or make_toy_data(2, False), 1, lambda *_: None)


@pytest.mark.parametrize(
    "classifier",
    [LinearSVC(), RandomForestClassifier(10), CalibratedClassifierCV(LinearSVC(), cv=2)],
    ids=lambda classifier: type(classifier).__name__,
)
def test_a_pipeline_meets_the_contract_on_every_task_type(classifier):
    architecture = create_architecture(classifier)
    assert architecture.task_types == ("single_label", "multi_label", "soft_label")
    for run_check in CHECKS.values():
        run_check(architecture)


def test_task_types_follow_the_classifier():
    assert create_architecture(ClassifierChain(LinearSVC())).task_types == ("multi_label",)
    assert create_architecture(KNeighborsClassifier()).task_types == ("single_label", "multi_label")


def test_soft_labels_are_learnt_as_distributions():
    data = make_toy_data(3, False, "soft_label")
    model = fit_model(create_architecture(LogisticRegression(C=100)), data)
    error = model.probabilities(data.validation.texts) - data.validation.targets
    assert np.abs(error).mean() < 0.05


def test_a_class_without_training_examples_keeps_its_column():
    data = replace(make_toy_data(3, False), train=Examples(["apple", "drum"], np.array([0, 2])))
    probabilities = fit_model(create_architecture(LinearSVC()), data).probabilities(["drum"])
    assert probabilities.argmax() == 2
    assert probabilities[0, 1] == 0


def test_the_order_of_a_pair_matters():
    pairs = Examples([join_pair("apple", "drum"), join_pair("drum", "apple")], np.array([0, 1]))
    data = replace(make_toy_data(2, False, is_pair=True), train=pairs)
    model = fit_model(create_architecture(LinearSVC()), data)
    assert model.probabilities(pairs.texts).argmax(axis=1).tolist() == [0, 1]


def test_a_kernel_svm_is_restored():
    architecture = create_architecture(SVC())
    model = fit_model(architecture)
    restored = architecture.restore(model.state(), None)
    assert np.array_equal(restored.probabilities(["apple"]), model.probabilities(["apple"]))


def test_a_lambda_is_refused_before_training():
    with pytest.raises(HarnessError, match="uses <lambda>"):
        fit_model(create_architecture(LinearSVC(), preprocessor=lambda text: text))


def test_a_saved_model_with_a_type_that_the_plugin_does_not_use_is_refused():
    architecture = create_architecture(LinearSVC(), tokenizer=harness.tokenise, token_pattern=None)
    state = fit_model(architecture).state()
    architecture.restore(state, None)
    archive = skops.io.dumps([FunctionTransformer(os.getcwd), LinearSVC()])
    with pytest.raises(HarnessError, match=r"untrusted types: \w+\.getcwd"):
        architecture.restore(replace(state, arrays={"skops": np.frombuffer(archive, "u1")}), None)


def test_a_plugins_function_loads_after_a_comment_is_edited():
    model = fit_model(execute_source(PLUGIN, "bayes.py").Bayes)
    restored = execute_source(PLUGIN + b"# edited", "bayes.py").Bayes.restore(model.state(), None)
    assert np.array_equal(restored.probabilities(["apple"]), model.probabilities(["apple"]))
