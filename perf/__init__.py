"""The speed benchmark: the trainers and the evaluation beside plain reference loops."""
