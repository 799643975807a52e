"""A scikit-learn pipeline that computes in arrayx, on the UCI handwritten digits (E. Alpaydin and C. Kaynak)."""

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # before SciPy is imported

import sklearn
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import arrayx as xp


def main() -> None:
    sklearn.set_config(array_api_dispatch=True)
    images, labels = map(xp.asarray, load_digits(return_X_y=True))
    train_images, test_images, train_labels, test_labels = train_test_split(images, labels, random_state=0)
    model = make_pipeline(StandardScaler(), PCA(40, svd_solver="full"), LogisticRegression(max_iter=500))
    predicted = model.fit(train_images, train_labels).predict(test_images)
    print(f"predictions: {predicted[:10]!r}")
    print(f"accuracy: {xp.mean(predicted == test_labels):.3f}")


if __name__ == "__main__":
    main()
