"""The docstring that the tree estimators share."""

_DOC = """{summary}

Parameters
----------
{parameters}
splitter : {{"best", "random"}}, default="best"
    Try every cut of each feature, or one cut drawn at random.
max_depth : int, default=None
    The most splits above a leaf. None sets no limit.
min_samples_split : int or float, default=2
    The fewest rows that a node needs to be split. A float is a share of all rows, rounded up.
min_samples_leaf : int or float, default=1
    The fewest rows in a leaf. A float is a share of all rows, rounded up.
min_weight_fraction_leaf : float, default=0.0
    The least share of the total weight in a leaf.
max_features : int, float or {{"sqrt", "log2"}}, default=None
    How many features each node draws: a number, a share, or that function of their count. None takes all.
    If none of them can split a node, it takes the next that can.
random_state : int or RandomState, default=None
    Breaks ties between features, and seeds ``max_features`` and ``splitter="random"``. None is a fixed
    seed without those two, and NumPy's global state with them.
max_leaf_nodes : int, default=None
    Grow the best splits first, up to this many leaves.
min_impurity_decrease : float, default=0.0
    The least that a split must lower the impurity, times the node's share of the total weight.
monotonic_cst : array-like of shape (n_features,) or dict, default=None
    1 where the prediction may only rise with a feature, -1 where it may only fall, 0 where it is free. A
    dict is keyed by column name. For one output and, in a classifier, the second of two classes.
categorical_features : "from_dtype", array-like or None, default="from_dtype"
    The columns to split into two sets of categories, by name, index or mask. "from_dtype" takes the text
    and unordered category columns.
handle_unknown : {{"missing", "error"}}, default="missing"
    Whether predictions score a category that ``fit`` did not see as a missing value, or raise
    ``ValueError``. A known category in another dtype, letter case or padding is not unknown.
regularize_categories : bool, default=True
    Keep columns of more than 32 categories from winning splits by chance. False gives the textbook search.
missing : {{"learn", "surrogate", "both"}}, default="learn"
    "learn" tries the missing rows on each side of every split. "surrogate" chooses a split on the rows
    that have the feature, and routes the others by the features that best mimic it, then to the majority
    side. "both" uses the learned side where a node saw missing rows, and surrogates elsewhere.
max_surrogates : int, default=5
    The most surrogates kept for a split, unless ``missing="learn"``.
max_bins : int, default=None
    Cut only between this many bins (2 to 65,535) of each ordered feature. None tries every cut.
device : str, default="auto"
    "cpu", "cuda" or "cuda:N". "auto" takes a GPU, if there is one, for large data and for data that lies
    on it. The tree is the same on every device.
n_jobs : int, default=None
    The number of CPU threads. None uses the cores that the process may use, up to ``OMP_NUM_THREADS``; -1
    uses them all, and -2 all but one. It does not change the tree.
verbose : bool, default=False
    Show a progress bar.

Attributes
----------
{attributes}tree_ : gputree.model.tree.Tree
    The nodes, as flat arrays with scikit-learn's names.
feature_importances_ : ndarray of shape (n_features,)
    Each feature's share of the total decrease in impurity.
feature_names_in_ : ndarray of shape (n_features,)
    The column names, if X had them.
n_features_in_, n_outputs_ : int
    The number of columns of X and of y.
max_features_ : int
    The number of features that ``max_features`` stood for.
device_ : str
    Where the tree was grown.
"""
_CLASSIFIER_PARAMETERS = """\
criterion : {"gini", "entropy", "log_loss"}, default="gini"
    The impurity. The last two both mean entropy, in bits.
class_weight : dict, list of dict or "balanced", default=None
    A weight for each label, with a dict for each output; it multiplies ``sample_weight``. "balanced"
    is inversely proportional to the number of rows in each class.
"""
_CLASSIFIER_ATTRIBUTES = """\
classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
    The sorted labels.
n_classes_ : int, or an array of them for several outputs
    The number of labels.
"""
_REGRESSOR_PARAMETERS = """\
criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
    The loss. A leaf predicts its median under "absolute_error", and its mean otherwise. "poisson" is half
    the Poisson deviance, and needs targets of 0 or more.
"""
_CCP_ALPHA = """\
ccp_alpha : float, default=0.0
    The cost of a leaf: the tree is pruned to the smallest subtree that minimises the weighted mean
    impurity of its leaves plus ``ccp_alpha`` times their number. 0 does not prune."""


def tree_doc(summary: str, *, classifies: bool, parameters: str = _CCP_ALPHA, attributes: str = "") -> str:
    """The docstring of a tree estimator, given the entries that describe how it is pruned."""
    return _DOC.format(
        summary=summary,
        parameters=(_CLASSIFIER_PARAMETERS if classifies else _REGRESSOR_PARAMETERS) + parameters,
        attributes=attributes + (_CLASSIFIER_ATTRIBUTES if classifies else ""),
    )
