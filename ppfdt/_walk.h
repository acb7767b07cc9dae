/* The scorer's inner loop. A tile of rows goes down a level at a time with no branch that depends
   on the data, and rows that have reached a leaf are dropped from the list between levels. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef struct {
    double cuts[2];
    int32_t feature, left, categorical, missing_right;
} PlainNode; /* Node, in _nodes.pxd */

#define WALK_PLAIN(name, real)                                                               \
    static inline void name(const void *tree, int noisy, const char *rows, ptrdiff_t stride, \
                            int n, int32_t *restrict leaves) {                               \
        const PlainNode *nodes = tree;                                                       \
        int32_t walking[128];                                                                \
        for (int i = 0; i < n; i++) walking[i] = i, leaves[i] = 0;                           \
        while (n) {                                                                          \
            int kept = 0;                                                                    \
            for (int w = 0; w < n; w++) {                                                    \
                uint32_t i = walking[w], at = leaves[i];                                     \
                const real *row = (const real *)(rows + i * stride);                         \
                for (int level = 0; level < 3; level++) {                                    \
                    const PlainNode *node = nodes + at;                                      \
                    at = node->left + (row[node->feature] > node->cuts[noisy]);              \
                }                                                                            \
                leaves[i] = at;                                                              \
                walking[kept] = i;                                                           \
                kept += (uint32_t)nodes[at].left != at;                                      \
            }                                                                                \
            n = kept;                                                                        \
        }                                                                                    \
    }
WALK_PLAIN(walk_plain32, float)
WALK_PLAIN(walk_plain64, double)
