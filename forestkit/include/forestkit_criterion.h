/* The interface of a compiled criterion. Header-only: a plugin links against nothing.
 *
 * A plugin fills one static fk_criterion and hands it over in a capsule named
 * FK_CRITERION_CAPSULE. Its functions run without the GIL, on several threads at once, and return
 * 0 or an error status of their own. Structs only ever grow at the end.
 */
#ifndef FORESTKIT_CRITERION_H
#define FORESTKIT_CRITERION_H

#include <stddef.h>
#include <stdint.h>

#define FK_CRITERION_CAPSULE "forestkit.criterion.v1"

/* Arrays of length n in fk_sums, and their results, have room up to the next multiple of this.
 * What the padding holds means nothing. */
#define FK_PADDING 8

/* A flag: `gain` works from `node` and `left` alone, so `right` need not be filled. */
#define FK_IGNORES_RIGHT 1

/* Sums over n groups of rows. Group i has the weight weight[i], and its weighted sum of
 * statistic s is sums[s * stride + i]. */
typedef struct {
    size_t n, n_statistics, stride;
    const double *weight;
    const double *sums;
} fk_sums;

/* The n rows of one node, in rising order of their first statistic. Row i has the weight
 * weight[i], and its unweighted statistic s is statistics[s * stride + i]. */
typedef struct {
    size_t n, n_statistics, stride;
    const double *weight;
    const double *statistics;
    void *scratch; /* scratch_per_row * (n + FK_PADDING) bytes, private to the thread */
} fk_rows;

/* `parameters` points to the doubles that the Python object's kernel() gave. */
typedef struct {
    size_t size; /* sizeof(fk_criterion) */
    uint64_t flags;

    /* Scores left->n candidate splits of `node`, which holds one group. A negative gain vetoes a
     * split, so clamp one that only rounding takes below zero. Among the candidates are some that
     * the engine will ignore, whose sides may be empty or nonsense: NaN is harmless there. */
    int (*gain)(const void *parameters, const fk_sums *node, const fk_sums *left,
                const fk_sums *right, double *gains);
    /* Optional: the number that monotone constraints bind, for each group. */
    int (*value)(const void *parameters, const fk_sums *groups, double *values);

    /* Ordered criteria fill the rest instead. gains[i] scores the cut after rows order[0..i], for
     * i < n - 1. Each side's value is asked for under monotone constraints, and is else NULL. */
    int (*cut_gains)(const void *parameters, const fk_rows *node, const uint32_t *order,
                     double *gains, double *left_values, double *right_values);
    int (*describe)(const void *parameters, const fk_rows *node, size_t n_values, double *values,
                    double *impurity);
    size_t scratch_per_row;
} fk_criterion;

#endif
