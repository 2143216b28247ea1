# build: each instruction set
"""The tree builder. Its stages are included here, in order, so that they inline into each other.

For each node, a bucketer adds up the rows' statistics by feature code, the scan scores the cuts
between buckets through the criterion, and the best cut partitions the rows.
"""

include "memory.pxi"
include "random.pxi"
include "node.pxi"
include "set_lanes.pxi"
include "sort.pxi"
include "source.pxi"
include "sparse.pxi"
include "feature_draw.pxi"
include "scorer.pxi"
include "scan.pxi"
include "partition.pxi"
include "buckets.pxi"
include "levels.pxi"
include "bucketer.pxi"

include "sorted_lists.pxi"
include "bucket_rows.pxi"
include "bucket_sums.pxi"
include "bucket_runs.pxi"
include "bucket_counts.pxi"
include "bucket_panels.pxi"
include "bucket_wide.pxi"
include "bucket_local.pxi"
include "bucket_ordered.pxi"

include "fixed_point.pxi"
include "bundles.pxi"
include "layout.pxi"
include "histogram.pxi"
include "accumulate.pxi"
include "portion.pxi"
include "histogram_reader.pxi"
include "worker.pxi"
include "bucket_histograms.pxi"

include "builder.pxi"

include "row_draw.pxi"
include "gradients.pxi"
include "leaf_rows.pxi"
include "stepper.pxi"
include "shards.pxi"
