import torch

from rintaw_sampler.format.keyed import keyed
from rintaw_sampler.tables.cells import read_cells


def cells_of(table, key):
    return keyed(read_cells(table, torch.device("cpu")), key)
