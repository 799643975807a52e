"""scikit-learn on arrays of the namespace `xp`, against its results on NumPy's."""

import numpy as np
from comparing import blobs, compare, linear, normal, same_sklearn


def test_sklearn_pca(xp):
    from sklearn.decomposition import PCA

    for solver in "full", "covariance_eigh", "randomized":

        def f(xp, X):
            m = PCA(2, svd_solver=solver, power_iteration_normalizer="QR", random_state=0).fit(X)
            return m.components_, m.explained_variance_, m.inverse_transform(m.transform(X))

        same_sklearn(xp, f, blobs()[0])


def test_sklearn_ridge(xp):
    from sklearn.linear_model import Ridge, RidgeCV

    def f(xp, X, y):
        m = Ridge(solver="svd").fit(X, y)
        return m.coef_, m.predict(X), m.score(X, y), RidgeCV().fit(X, y).coef_

    same_sklearn(xp, f, *linear())


def test_sklearn_classifiers(xp):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import LogisticRegression
    from sklearn.naive_bayes import GaussianNB

    for model in LinearDiscriminantAnalysis(), LogisticRegression(tol=1e-10), GaussianNB():
        for classes in 2, 3:
            same_sklearn(
                xp,
                lambda xp, X, y: (model.fit(X, y).predict(X), model.predict_proba(X), model.score(X, y)),
                *blobs(classes),
                tol=1e-5,
            )


def test_sklearn_preprocessing(xp):
    from sklearn import preprocessing as p

    steps = p.StandardScaler, p.MinMaxScaler, p.MaxAbsScaler, p.Normalizer, p.Binarizer, p.PolynomialFeatures
    for dtype in "float64", "float32":
        same_sklearn(xp, lambda xp, X: [s().fit_transform(X) for s in steps], normal(9, 3).astype(dtype), tol=1e-5)
    same_sklearn(xp, lambda xp, y: p.LabelEncoder().fit(y).transform(y), [7, 3, 7, 9])


def test_sklearn_mixed_and_moved(xp):
    """NumPy y with X of xp (xp.from_dlpack(y, device=)); moving a fitted model to NumPy."""
    import sklearn
    from sklearn.linear_model import Ridge
    from sklearn.utils._array_api import move_estimator_to

    X, y = linear()
    want = Ridge(solver="svd").fit(X, y).predict(X)
    with sklearn.config_context(array_api_dispatch=True):
        m = Ridge(solver="svd").fit(xp.asarray(X), np.stack([y, y], axis=1)[:, 0])  # a strided y
        compare(xp, m.predict(xp.asarray(X)), want)
        np.testing.assert_allclose(move_estimator_to(m, np, "cpu").predict(X), want)


def test_sklearn_without_dispatch(xp):
    """With the default configuration, arrays are array-likes and results are NumPy."""
    from sklearn.tree import DecisionTreeClassifier

    X, y = blobs()
    got = DecisionTreeClassifier(random_state=0).fit(xp.asarray(X), xp.asarray(y)).predict(xp.asarray(X))
    assert type(got) is np.ndarray and (got == y).all()


def test_sklearn_estimator_checks(xp):
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.utils.estimator_checks import check_array_api_input

    for m in PCA(2, svd_solver="full"), Ridge(solver="svd"), LinearDiscriminantAnalysis(), LogisticRegression():
        for dtype in "float32", "float64":
            check_array_api_input(type(m).__name__, m, xp.__name__, dtype_name=dtype)
