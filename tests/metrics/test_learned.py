"""The adapters against their packages, on tiny checkpoints with random weights that are built here.

The `learned` extra needs transformers 4, so these run in an environment of their own.
"""

import json
import shutil
from importlib.util import find_spec

import pytest

from calibrant import metrics
from calibrant._errors import CalibrantError

INSTALLED = find_spec("comet") is not None and find_spec("bleurt_pytorch") is not None
needs_extra = pytest.mark.skipif(not INSTALLED, reason="needs the `learned` extra")

SOURCE = "Die Erstattung kommt in fünf Tagen."
OUTPUT = "The refund comes in five days."
REFERENCES = ["The refund arrives within five days.", "You get the money back."]
TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "initializer_range": 0.3,
}


@pytest.fixture(scope="module")
def bleurt_folder(tmp_path_factory):
    import torch
    from bleurt_pytorch import BleurtConfig, BleurtForSequenceClassification

    folder = tmp_path_factory.mktemp("bleurt")
    words = sorted(set(" ".join([OUTPUT, *REFERENCES]).lower().replace(".", " .").split()))
    (folder / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]))
    torch.manual_seed(0)
    model = BleurtForSequenceClassification(BleurtConfig(vocab_size=len(words) + 5, num_labels=1, **TINY))
    model.classifier.weight.data *= 0.1
    model.classifier.bias.data.fill_(0.5)
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    import pytorch_lightning
    import torch
    import yaml
    from comet.models import RegressionMetric, UnifiedMetric
    from transformers import AutoTokenizer, XLMRobertaConfig

    root = tmp_path_factory.mktemp("comet")
    tokenizer = AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base")
    tokenizer.save_pretrained(root / "encoder")
    XLMRobertaConfig(vocab_size=len(tokenizer), max_position_embeddings=514, **TINY).save_pretrained(
        root / "encoder"
    )
    shared = {
        "pretrained_model": str(root / "encoder"),
        "load_pretrained_weights": False,
        "hidden_sizes": [8],
        "final_activation": "Sigmoid",
    }
    torch.manual_seed(0)
    models = {
        "comet": RegressionMetric(**shared),
        "kiwi": UnifiedMetric(input_segments=["mt", "src"], word_layer=2, **shared),
    }
    for name, model in models.items():
        (root / name / "checkpoints").mkdir(parents=True)
        (root / name / "hparams.yaml").write_text(yaml.safe_dump(dict(model.hparams)))
        checkpoint = {
            "state_dict": model.state_dict(),
            "hyper_parameters": dict(model.hparams),
            "pytorch-lightning_version": pytorch_lightning.__version__,
        }
        torch.save(checkpoint, root / name / "checkpoints" / "model.ckpt")
    return root


def predicted(folder, samples):
    from comet import load_from_checkpoint

    model = load_from_checkpoint(str(folder / "checkpoints" / "model.ckpt"))
    return model.predict(samples, gpus=0, progress_bar=False).scores


@needs_extra
def test_bleurt_equals_bleurt_pytorch(bleurt_folder):
    from bleurt_pytorch import BleurtForSequenceClassification, BleurtTokenizer

    pairs = BleurtTokenizer.from_pretrained(bleurt_folder)(
        REFERENCES, [OUTPUT] * 2, padding=True, return_tensors="pt"
    )
    expected = (
        BleurtForSequenceClassification.from_pretrained(bleurt_folder)(**pairs).logits.flatten().tolist()
    )
    ours = [
        metrics.bleurt(OUTPUT, reference, model=str(bleurt_folder)) for reference in (*REFERENCES, REFERENCES)
    ]
    assert ours == pytest.approx([*expected, max(expected)], abs=1e-6)
    assert abs(metrics.bleurt(REFERENCES[0], OUTPUT, model=str(bleurt_folder)) - expected[0]) > 1e-4
    with pytest.raises(CalibrantError, match="the model reads 512"):
        metrics.bleurt("days " * 300, "five " * 300, model=str(bleurt_folder))


@needs_extra
def test_bleurt_with_a_sentencepiece_vocabulary_as_the_default_has(tmp_path):
    import sentencepiece
    import torch
    from bleurt_pytorch import BleurtConfig, BleurtForSequenceClassification
    from bleurt_pytorch.bleurt.tokenization_bleurt_sp import BleurtSPTokenizer

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([OUTPUT, *REFERENCES]),
        model_prefix=str(tmp_path / "spm"),
        model_type="char",
        control_symbols=["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
        minloglevel=2,
    )
    tokenizer = BleurtSPTokenizer(str(tmp_path / "spm.model"))
    torch.manual_seed(0)
    model = BleurtForSequenceClassification(BleurtConfig(vocab_size=len(tokenizer), num_labels=1, **TINY))
    model.classifier.weight.data *= 0.1
    model.classifier.bias.data.fill_(0.5)
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "model")

    expected = model.eval()(**tokenizer(REFERENCES[0], OUTPUT, return_tensors="pt")).logits.item()
    ours = metrics.bleurt(OUTPUT, REFERENCES[0], model=str(tmp_path / "model"))
    assert ours == pytest.approx(expected, abs=1e-6)


@needs_extra
def test_comet_equals_unbabel_comet(checkpoints):
    model = str(checkpoints / "comet")
    expected = predicted(
        checkpoints / "comet", [{"src": SOURCE, "mt": OUTPUT, "ref": one} for one in REFERENCES]
    )
    ours = [metrics.comet(OUTPUT, reference, SOURCE, model=model) for reference in (*REFERENCES, REFERENCES)]
    assert ours == pytest.approx([*expected, max(expected)], abs=1e-6)
    assert abs(expected[0] - expected[1]) > 1e-4
    with pytest.raises(CalibrantError, match="needs a reference"):
        metrics.comet_kiwi(OUTPUT, SOURCE, model=model)


@needs_extra
def test_comet_kiwi_equals_unbabel_comet(checkpoints):
    model = str(checkpoints / "kiwi")
    expected, swapped = predicted(
        checkpoints / "kiwi", [{"src": SOURCE, "mt": OUTPUT}, {"src": OUTPUT, "mt": SOURCE}]
    )
    assert metrics.comet_kiwi(OUTPUT, SOURCE, model=model) == pytest.approx(expected, abs=1e-6)
    assert abs(expected - swapped) > 1e-4
    with pytest.raises(CalibrantError, match="the model reads 510"):
        metrics.comet_kiwi("days " * 300, "five " * 300, model=model)


@needs_extra
def test_all_three_through_the_command(cli, workdir, bleurt_folder, checkpoints):
    models = {"bleurt": bleurt_folder, "comet": checkpoints / "comet", "comet_kiwi": checkpoints / "kiwi"}
    criteria = [{"name": name, "metric": name, "with": {"model": str(path)}} for name, path in models.items()]
    (workdir / "r.yaml").write_text(json.dumps({"name": "r", "criteria": criteria}))
    (workdir / "i.json").write_text(
        json.dumps([{"input": SOURCE, "output": OUTPUT, "reference": REFERENCES}])
    )

    found = json.loads(cli("score", "r.yaml", "i.json", "--json").stdout)["criteria"]

    (kiwi,) = predicted(models["comet_kiwi"], [{"src": SOURCE, "mt": OUTPUT}])
    assert {name: found[name]["mean"]["value"] for name in models} == pytest.approx(
        {
            "bleurt": metrics.bleurt(OUTPUT, REFERENCES, model=str(bleurt_folder)),
            "comet": metrics.comet(OUTPUT, REFERENCES, SOURCE, model=str(models["comet"])),
            "comet_kiwi": kiwi,
        },
        abs=1e-6,
    )


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@needs_extra
@pytest.mark.parametrize("fault", ["pickle", "instantiator", "weights"])
def test_a_checkpoint_that_runs_code_or_lacks_weights_is_refused(checkpoints, tmp_path, fault):
    import torch

    path = shutil.copytree(checkpoints / "kiwi", tmp_path / "model") / "checkpoints" / "model.ckpt"
    checkpoint = torch.load(path)
    if fault == "pickle":
        checkpoint["callbacks"] = Touch(tmp_path / "ran")
    elif fault == "instantiator":
        checkpoint["hyper_parameters"]["_instantiator"] = "builtins.print"
    else:
        del checkpoint["state_dict"]["estimator.ff.0.weight"]
    torch.save(checkpoint, path)
    with pytest.raises(CalibrantError, match=r"Weights only|names code|lacks weights"):
        metrics.comet_kiwi(OUTPUT, SOURCE, model=str(tmp_path / "model"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.skipif(INSTALLED, reason="the `learned` extra is installed")
@pytest.mark.parametrize("name", ["bleurt", "comet", "comet_kiwi"])
def test_a_missing_extra_gives_its_install_command(measure, name):
    with pytest.raises(CalibrantError, match=r'pip install "\.\[learned\]"'):
        measure(name)
