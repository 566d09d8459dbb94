"""Participants by structure and modality, by the rules of VISCERAL Anatomy3."""
