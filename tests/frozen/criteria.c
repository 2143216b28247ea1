/* Criteria in plain C that between them use every field of the frozen header. */
#include <math.h>

#include "forestkit_criterion.h"

/* Squared error: the sides' squared sums over their weights, less the node's. */
static double fit(double sum, double weight) { return sum * sum / weight; }

static int gain(const void *parameters, const fk_sums *node, const fk_sums *left,
                const fk_sums *right, double *gains) {
    (void)parameters;
    for (size_t i = 0; i < left->n; i++) {
        double fall = 0;
        for (size_t s = 0; s < left->n_statistics; s++)
            fall += fit(left->sums[s * left->stride + i], left->weight[i]) +
                    fit(right->sums[s * right->stride + i], right->weight[i]) -
                    fit(node->sums[s * node->stride], node->weight[0]);
        gains[i] = fall < 1e-12 ? 0 : fall;
    }
    return 0;
}

/* The same, without `right`, and through all of the padding. */
static int gain_from_left(const void *parameters, const fk_sums *node, const fk_sums *left,
                          const fk_sums *right, double *gains) {
    (void)parameters, (void)right;
    size_t n = (left->n + FK_PADDING - 1) / FK_PADDING * FK_PADDING;
    for (size_t i = 0; i < n; i++) {
        double whole = node->weight[0], weight = left->weight[i], squares = 0;
        for (size_t s = 0; s < left->n_statistics; s++) {
            double contrast =
                left->sums[s * left->stride + i] * whole - weight * node->sums[s * node->stride];
            squares += contrast * contrast;
        }
        gains[i] = squares / (weight * (whole - weight) * whole);
    }
    return 0;
}

static int last_mean(const void *parameters, const fk_sums *groups, double *values) {
    (void)parameters;
    const double *sums = groups->sums + (groups->n_statistics - 1) * groups->stride;
    for (size_t i = 0; i < groups->n; i++) values[i] = sums[i] / groups->weight[i];
    return 0;
}

/* Squared error again, of the last statistic, as an ordered criterion. */
typedef struct {
    double weight, sum;
} running;

static const double *targets(const fk_rows *node) {
    return node->statistics + (node->n_statistics - 1) * node->stride;
}

static int cut_gains(const void *parameters, const fk_rows *node, const uint32_t *order,
                     double *gains, double *left_values, double *right_values) {
    (void)parameters;
    running *left = node->scratch, all = {0, 0};
    for (size_t i = 0; i < node->n; i++) {
        all.weight += node->weight[order[i]];
        all.sum += node->weight[order[i]] * targets(node)[order[i]];
        left[i] = all;
    }
    for (size_t i = 0; i + 1 < node->n; i++) {
        double rest = all.weight - left[i].weight;
        double low = left[i].sum / left[i].weight, high = (all.sum - left[i].sum) / rest;
        gains[i] = (high - low) * (high - low) * left[i].weight * rest / all.weight;
        if (left_values) left_values[i] = low, right_values[i] = high;
    }
    return 0;
}

static int describe(const void *parameters, const fk_rows *node, size_t n_values, double *values,
                    double *impurity) {
    (void)parameters;
    if (n_values != 1) return 1;
    const double *y = targets(node);
    double weight = 0, sum = 0, squares = 0;
    for (size_t i = 0; i < node->n; i++) weight += node->weight[i], sum += node->weight[i] * y[i];
    values[0] = sum / weight;
    for (size_t i = 0; i < node->n; i++) squares += node->weight[i] * pow(y[i] - values[0], 2);
    *impurity = squares / weight;
    return 0;
}

static int fail(const void *parameters, const fk_sums *node, const fk_sums *left,
                const fk_sums *right, double *gains) {
    (void)node, (void)left, (void)right, (void)gains;
    return (int)((const double *)parameters)[1];
}

const char capsule_name[] = FK_CRITERION_CAPSULE;

const fk_criterion two_sided = {.size = sizeof(fk_criterion), .gain = gain, .value = last_mean};
const fk_criterion one_sided = {
    .size = sizeof(fk_criterion), .flags = FK_IGNORES_RIGHT, .gain = gain_from_left};
const fk_criterion ordered = {.size = sizeof(fk_criterion),
                              .cut_gains = cut_gains,
                              .describe = describe,
                              .scratch_per_row = sizeof(running)};
const fk_criterion failing = {.size = sizeof(fk_criterion), .gain = fail};

/* As a far later header might have it. */
const struct later {
    fk_criterion known;
    char unknown[4096];
} newer = {.known = {.size = sizeof(struct later), .gain = gain}};
