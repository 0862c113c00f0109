"""The Hydra configuration, installed as dgwseg.conf."""
