"""The file that `Moments.save` writes."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary
from covary import Moments

VERSION_1 = Path(__file__).parent / "fixtures" / "moments-v1.npz"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "moments.npz"


def rewritten(path, **changes):
    """The version-1 file with some entries changed, or dropped if None."""
    with np.load(VERSION_1) as archive:
        entries = {**archive, **changes}
    np.savez(path, **{name: value for name, value in entries.items() if value is not None})
    return path


def test_version_1_opens_whole():
    """Never write this fixture again: it stands for the files that users already have."""
    pd = pytest.importorskip("pandas")
    X = pd.DataFrame({"a": [1.0, 2, 6, 7, 4], "b": np.float32([2, 1, 9, 3, 8])})
    y, weights = pd.Series([3.0, 1, 4, 1, 9], name="y"), [1, 2, 1, 3, 0.5]
    moments = Moments.load(VERSION_1)
    assert (moments.n, moments.nan_policy) == (5, "omit")
    pd.testing.assert_series_equal(moments.mean(), covary.mean(X, weights=weights), rtol=1e-14)
    pd.testing.assert_frame_equal(moments.cov(), covary.cov(X, weights=weights), rtol=1e-13)
    assert str(moments.regress().summary()) == str(covary.regress(X, y, weights=weights).summary())
    assert_array_equal(moments._parts(with_targets=True)[0].rounding, [2**-52, 2**-23, 2**-52])
    moments.update(X[["b", "a"]], y)
    both = covary.regress(pd.concat([X, X]), pd.concat([y, y]), weights=weights + [1] * 5)
    assert_allclose(moments.regress().coef, both.coef, 1e-12)


@pytest.mark.parametrize("rows", [1, 3, 50])
@pytest.mark.parametrize("x_shape", [(), (1,), (5,)])
@pytest.mark.parametrize("y_shape", [None, (), (2,)])
def test_every_bit_comes_back(rows, x_shape, y_shape, path, rng):
    X = 2**60 + rng.integers(0, 99, (rows, *x_shape))
    y = None if y_shape is None else rng.normal(size=(rows, *y_shape))
    moments = Moments().update(X, y, weights=rng.random(rows))
    moments.save(path)
    loaded = Moments.load(str(path))
    assert repr(loaded) == repr(moments)
    for each in (loaded, moments):
        each.update(X + 1, y)
    assert_array_equal(loaded.cov(), moments.cov(), strict=True)
    assert_array_equal(loaded.var(), moments.var(), strict=True)
    if y is not None:
        assert_array_equal(loaded.regress().coef, moments.regress().coef, strict=True)


def test_empty_and_spoiled_summaries(path):
    Moments(nan_policy="propagate").save(path)
    Moments.load(path).update([[1, np.nan], [3, 2]]).save(path)
    assert_array_equal(Moments.load(path).mean(), [2, np.nan])


@pytest.mark.parametrize(
    "names", [["größe", '"\n'], [0, 1], [np.int64(3), "a"], [0.5, 1.5], [("x", 1), ("x", 2)]]
)
def test_column_names_come_back(names, path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame([[1, 2], [3, 8]], columns=pd.Index(names))
    Moments().update(frame).save(path)
    means = Moments.load(path).update(frame.iloc[:, ::-1]).mean()
    assert list(means.items()) == list(zip(names, [2, 5]))


def test_a_name_that_cannot_be_saved(path):
    pd = pytest.importorskip("pandas")
    moments = Moments().update(pd.DataFrame([[1]], columns=[pd.Timestamp("2024-01-01")]))
    with pytest.raises(TypeError, match="cannot save the column name Timestamp"):
        moments.save(path)
    assert not list(path.parent.iterdir())


def test_the_file_is_plain_arrays_at_exactly_the_path(tmp_path):
    Moments().update([[1, 2], [2, 1], [6, 9]]).save(tmp_path / "state")
    assert os.listdir(tmp_path) == ["state"]
    with np.load(tmp_path / "state", allow_pickle=False) as archive, np.load(VERSION_1) as first:
        assert {**archive}.keys() == {**first}.keys()
        root = archive["root"]
        assert_allclose(root.T @ root / archive["divisor"], [[7, 11], [11, 19]])


@pytest.mark.parametrize("step", ["numpy.savez", "os.fsync", "os.replace"])
@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failed_save_leaves_the_old_file(step, error, path, monkeypatch):
    def fail(*args, **kwargs):
        raise error

    Moments().update([1, 2, 6]).save(path)
    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(step, fail)
        Moments().update([9]).save(path)
    assert os.listdir(path.parent) == [path.name]
    assert Moments.load(path).mean() == 3


def assert_refused(path):
    with pytest.raises(
        ValueError, match=r"moments\.npz is damaged, or was not written by"
    ) as error:
        Moments.load(path)
    assert "unsafely" not in str(error.value)


def test_a_truncated_file_is_refused(path):
    whole = VERSION_1.read_bytes()
    for size in [*range(0, len(whole), 37), len(whole) - 1]:
        path.write_bytes(whole[:size])
        assert_refused(path)


def test_a_changed_bit_is_noticed(path):
    whole = bytearray(VERSION_1.read_bytes())
    with np.load(VERSION_1) as archive:
        whole[whole.index(archive["origin"].tobytes())] ^= 1
    path.write_bytes(whole)
    assert_refused(path)


def test_foreign_files_are_refused(path):
    for write in (
        lambda file: file.write(b"a,b\n1,2\n"),
        lambda file: pickle.dump(Moments(), file),
        lambda file: np.save(file, np.ones(3)),
        lambda file: np.savez(file, root=np.ones(3)),
    ):
        with path.open("wb") as file:
            write(file)
        assert_refused(path)
    with pytest.raises(FileNotFoundError):
        Moments.load(path.with_name("absent.npz"))


@pytest.mark.parametrize(
    "changes",
    [
        {"format": "other"},
        {"root": None},
        {"root": np.ones((3, 2))},
        {"root": np.ones(3)},
        {"root": np.ones((4, 3))},
        {"root": np.eye(3, dtype=object)},
        {"origin": np.ones(2)},
        {"offset": np.ones((3, 3))},
        {"weight": 0.0},
        {"header": "{"},
        {"header": json.dumps({"nan_policy": "skip", "layout": None})},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_parts_that_do_not_fit_are_refused(changes, path):
    assert Moments.load(rewritten(path)).n == 5
    assert_refused(rewritten(path, **changes))


def test_a_newer_file_is_refused(path):
    with pytest.raises(ValueError, match=r"format version 2.*upgrade covary"):
        Moments.load(rewritten(path, version=2, root=None))
