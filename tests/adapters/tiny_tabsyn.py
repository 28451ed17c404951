"""Writes a small checkpoint in TabSyn's layout, whose files belong together without any training.

The latents are standard normal, which a silent denoiser reproduces, and the training rows are read off them by the
decoder's output heads. All other weights are small and random. So its samples follow the table that it returns.
"""

import json

import numpy as np
import pandas as pd
import torch

WIDTH, HIDDEN = 4, 16
NUMBERS = {"age": (40, 10), "hours": (0, 1), "pay": (1000, 200), "tenure": (5, 2), "score": (0.5, 0.1)}
LABELS = {"sector": [" mining", "farming", "nan", "retail"], "grade": [1, 2, 10], "member": [False, True]}
COLUMNS = ["age", "sector", "hours", "pay", "grade", "tenure", "member", "score"]


def write_checkpoint(root, name="tiny", *, regression=False, numerical=None, rows=600, seed=0):
    """Returns the training table. The target is `score` for regression, and `member` otherwise."""
    source = torch.Generator().manual_seed(seed)
    target = "score" if regression else "member"
    features = [column for column in numerical or NUMBERS if column != target]
    categories = [column for column in LABELS if column != target]
    number_tokens = [target] * regression + features
    label_tokens = [target] * (not regression) + categories

    def layers(prefix, shapes, scale=0.02):
        return {
            f"{prefix}{layer}.{part}": scale * torch.randn(size, generator=source)
            for layer, shape in shapes.items()
            for part, size in (("weight", shape), ("bias", shape[:1]))
        }

    d, h, latent = WIDTH, HIDDEN, WIDTH * len(COLUMNS)
    mlp = {"mlp.0": (2 * h, h), "mlp.2": (2 * h, 2 * h), "mlp.4": (h, 2 * h), "mlp.6": (latent, h)}
    entry = {"proj": (h, latent), "time_embed.0": (h, h), "time_embed.2": (h, h)}
    denoiser = layers("denoise_fn_D.denoise_fn_F.", entry, 0.2) | layers("denoise_fn_D.denoise_fn_F.", mlp, 0.01)
    block = {f"attention.W_{part}": (d, d) for part in "qkv"} | {"linear0": (8, d), "linear1": (d, 8), "norm1": (d,)}
    decoder = layers("VAE_Decoder.layers.0.", block) | layers("VAE_Decoder.layers.1.", block | {"norm0": (d,)})
    decoder |= layers("VAE_Decoder.", {"head": (d, d), "last_normalization": (d,)})
    readers = torch.randn(len(number_tokens), d, generator=source)
    decoder["Detokenizer.weight"] = readers / readers.norm(dim=1, keepdim=True)

    latents = torch.randn(rows, len(COLUMNS) + 1, d, generator=source)
    table = {}
    for token, column in enumerate(number_tokens):
        mean, spread = NUMBERS[column]
        table[column] = (mean + spread * latents[:, 1 + token] @ decoder["Detokenizer.weight"][token]).numpy()
    for index, column in enumerate(label_tokens):
        head = torch.eye(len(LABELS[column]), d)
        decoder[f"Detokenizer.cat_recons.{index}.weight"] = head
        decoder[f"Detokenizer.cat_recons.{index}.bias"] = torch.zeros(len(head))
        codes = (latents[:, 1 + len(number_tokens) + index] @ head.T).argmax(1)
        table[column] = pd.Series(np.array(LABELS[column], dtype=object)[codes], dtype=object)
    table = pd.DataFrame(table)[COLUMNS]

    data, vae, diffusion = (root / folder / name for folder in ("data", "tabsyn/vae/ckpt", "tabsyn/ckpt"))
    for folder in (data, vae, diffusion):
        folder.mkdir(parents=True)
    torch.save(denoiser, diffusion / "model.pt")
    torch.save(decoder, vae / "decoder.pt")
    np.save(vae / "train_z.npy", latents.numpy())
    info = {"task_type": "regression" if regression else "binclass", "column_names": COLUMNS}
    for key, file, columns in (("num", "X_num", features), ("cat", "X_cat", categories), ("target", "y", [target])):
        info[f"{key}_col_idx"] = [COLUMNS.index(column) for column in columns]
        np.save(data / f"{file}_train.npy", table[columns].to_numpy())
    (data / "info.json").write_text(json.dumps(info))
    return table
