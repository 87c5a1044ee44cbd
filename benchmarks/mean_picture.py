"""Make the vector that stands for "just any picture" in the siglip2 matcher.

python benchmarks/mean_picture.py PHOTOS TRAIN.images

It is the mean of the unit vectors of 1,000 photographs, spread evenly over the list. The one that
ships comes from the 6,555 training photographs of Multi30k that are also in Flickr8k.
"""

import sys

import numpy as np

from mmtkit.core import read_lines
from mmtkit.features import PictureFolder
from mmtkit.features.siglip_matcher import MEAN_PICTURE, Siglip2Matcher

PHOTOGRAPHS = 1000

folder, names = PictureFolder(sys.argv[1]), list(read_lines(sys.argv[2]))
rows = np.linspace(0, len(names) - 1, PHOTOGRAPHS).astype(int)
vectors = Siglip2Matcher().picture_vectors([folder.open(names[row]) for row in rows])
np.savetxt(
    MEAN_PICTURE, vectors.mean(0).reshape(-1, 8), "%.6f", header="benchmarks/mean_picture.py"
)
