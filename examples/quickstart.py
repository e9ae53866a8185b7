"""Fit handwritten digits with gputree and with scikit-learn, and print accuracy, device and time."""

import time
from itertools import product

import numpy as np
import sklearn.tree
from scipy import ndimage
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import gputree

digits = load_digits()  # UCI's optical digits, by E. Alpaydin and C. Kaynak; they ship with scikit-learn
train, test, y_train, y_test = train_test_split(digits.images, digits.target, random_state=0)

# Train on slightly turned and shifted copies too, as one does with images.
copies = [
    ndimage.shift(ndimage.rotate(train, angle, (1, 2), reshape=False, order=1), (0, down, right), order=1)
    for angle, down, right in product((-10, -5, 0, 5, 10), (-0.5, 0, 0.5), (-0.5, 0, 0.5))
]
X, y = np.concatenate(copies).reshape(-1, 64).astype(np.float32), np.tile(y_train, len(copies))
print(f"Fitting {len(X):,} images of {X.shape[1]} pixels")

for name, library in (("gputree", gputree), ("scikit-learn", sklearn.tree)):
    model, seconds = library.DecisionTreeClassifier(max_depth=12, random_state=0), []
    for _ in range(2):  # the first fit on a GPU also compiles the kernels
        start = time.perf_counter()
        model.fit(X, y)
        seconds.append(time.perf_counter() - start)
    accuracy, device = model.score(test.reshape(-1, 64), y_test), getattr(model, "device_", "cpu")
    print(f"{name:>12}: accuracy {accuracy:.3f} on {device} in {min(seconds):.2f} s")
