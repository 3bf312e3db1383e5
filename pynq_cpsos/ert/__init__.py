"""Face landmarks from an ensemble of regression trees (ERT), on the predict_trees kernel."""
