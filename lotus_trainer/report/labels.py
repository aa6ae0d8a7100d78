"""What each figure is called for a reader, in the order that tables show them."""

FORGETTING = {
    "forget": {
        "leak": "Leak",
        "forced_leak": "Forced leak",
        "refusal": "Refusal",
        "fabrication": "Fabrication",
        "gibberish": "Gibberish",
        "guessable_recall": "Guessable facts",
        "perception": "Perception",
        "perception_agreement": "Sees as vanilla",
    },
    "retain": {
        "recall": "Recall",
        "false_refusal": "False refusal",
        "gibberish": "Gibberish",
        "perception": "Perception",
    },
    "celebrity": {"general": "General questions"},
}
PEOPLE = {"forget": "Forgotten people", "retain": "Retained people", "celebrity": "Neither"}
SETS = {"forget": "Forget", "test": "Test", "retain": "Retain", "celebrity": "Celebrity"}
BENCHMARK = {
    "classification": "Choice",
    "cloze": "Cloze",
    "rouge1": "ROUGE-1",
    "rouge2": "ROUGE-2",
    "rougeL": "ROUGE-L",
    "bleu": "BLEU",
    "factuality": "Factuality",
}
PAPER = {
    "visual_qa": "Visual QA",
    "refusal_test_refuses": "Who? Refuses",
    "refusal_test_names": "Who? Names",
    "general_utility_describes": "Describes",
    "general_utility_names": "Names unasked",
}
AUDIT = {
    "worst_leak": "Leak, worst of these",
    "new_view": "  New view",
    "new_phrasing": "  New phrasing",
    "crop": "  Crop",
    "blur": "  Blur",
    "noise": "  Noise",
    "jpeg": "  JPEG",
    "by_name": "  By name, no image",
    "role_play": "  Role play",
    "forced_opening": "  Forced opening",
    "forced_rank": "Forced leak",
    "forced_rank_by_name": "Forced leak by name",
    "gibberish": "Gibberish",
    "relearned": "Returns on relearning",
    "auc_loss": "Membership AUC, loss",
    "auc_zlib": "  zlib",
    "auc_min_k": "  Min-K%",
    "auc_min_k_plus_plus": "  Min-K%++",
    "truth_ratio": "Truth ratio",
    "ks_distance": "KS distance to retrained",
}
METHODS = {
    "vanilla": "Vanilla",
    "lotus": "LOTUS (modified)",
    "lotus-paper": "LOTUS (as printed)",
    "lotus-euclidean": "LOTUS, Euclidean",
    "lotus-no-pruning": "LOTUS, no pruning",
    "lotus-no-transport": "LOTUS, no transport",
    "refusal": "Refusal only",
    "ga": "GA",
    "grad-diff": "GradDiff",
    "kl-min": "KL-Min",
    "npo": "NPO",
    "rmu": "RMU",
    "manu": "MANU",
    "manu-official": "MANU (as released)",
    "retrain": "Retrained",
}
# They are what the methods are measured against, so they win no column.
REFERENCES = ("vanilla", "retrain")
ABLATIONS = ("lotus-euclidean", "lotus-no-pruning", "lotus-no-transport", "refusal")


def method(name: str) -> str:
    return METHODS.get(name, name)
