/* The fast walks. Eight rows go down a table of the tree side by side, with no branch on the data.

   The plain walk is for rows without NaN in a tree without categorical splits. A cut becomes an
   unsigned integer, and a mask that puts any value's bits in the same order.

   The general walk also looks the value up in 64 bits, each set if it sends a row right: one per
   category code up to LAST_CODE, which stands for all the others, and one for NaN. */
#pragma once
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { LAST_CODE = 62, TABLE_BYTES = 40 };

typedef struct { uint32_t feature, left; } Link;        /* as in a Node */
typedef struct { uint32_t cut, mask; } Plain32;         /* right if (bits ^ mask) > cut */
typedef struct { uint64_t cut, mask; } Plain64;         /* the same, for float64 */
typedef struct { double cut; uint64_t right; } General; /* right if above the cut, or by its bit */

/* The table of n nodes is n links, n general tests and n plain tests. */
#define GENERAL(table, n) ((General *)((Link *)(table) + (n)))
#define PLAIN(bits, table, n) ((Plain##bits *)(GENERAL(table, n) + (n)))

static inline void set_general(void *table, ptrdiff_t n, ptrdiff_t at, int feature, int left,
                               double cut, uint64_t right) {
    ((Link *)table)[at] = (Link){feature, left};
    GENERAL(table, n)[at] = left == at ? (General){INFINITY, 0} : (General){cut, right};
}

/* 1 if the value goes right, and 0 if it goes left. */
static inline uint32_t general_side(const General *test, double value) {
    /* Adding 2^52 leaves a code in the lowest bits, with no conversion that could overflow. */
    double shifted = value + 0x1p52;
    uint64_t code;
    memcpy(&code, &shifted, sizeof code);
    code -= 0x4330000000000000;
    code = (code < LAST_CODE ? code : LAST_CODE) + (value != value);
    return (value > test->cut) | ((test->right >> code) & 1);
}

/* For each type of row: set_plain, which makes a node's plain test from its general one, and the
   two tests of feature j of a row. */
#define SIDES(bits, real, next)                                                                  \
    static inline void set_plain##bits(void *table, ptrdiff_t n, ptrdiff_t at) {                 \
        double cut = GENERAL(table, n)[at].cut;                                                  \
        real below = (real)cut; /* the largest value that goes left */                           \
        below = below > cut ? next(below, -INFINITY) : below == 0 ? 0 : below;                   \
        uint##bits##_t word, all = -1, mask = below < 0 ? all : ~(all >> 1);                     \
        memcpy(&word, &below, sizeof word);                                                      \
        PLAIN(bits, table, n)[at] = (Plain##bits){below < INFINITY ? word ^ mask : all, mask};   \
    }                                                                                            \
    static inline uint32_t plain_side##bits(const Plain##bits *test, const char *row, size_t j) { \
        uint##bits##_t word;                                                                     \
        memcpy(&word, row + j * sizeof word, sizeof word);                                       \
        return (word ^ test->mask) > test->cut;                                                  \
    }                                                                                            \
    static inline uint32_t general_side##bits(const General *test, const char *row, size_t j) {  \
        return general_side(test, ((const real *)row)[j]);                                       \
    }
SIDES(32, float, nextafterf)
SIDES(64, double, nextafter)

/* Move each of eight rows one level down. The empty statement holds no instruction, so GCC and
   Clang take it on any processor. It keeps the rows' nodes in registers, which is a tenth faster. */
#define LEVEL(side)                                                                              \
    for (int i = 0; i < 8; i++, row += stride) {                                                 \
        at[i] = links[at[i]].left + side(tests + at[i], row, links[at[i]].feature);              \
        __asm__("" : "+r"(at[i]), "+r"(row));                                                    \
    }

/* Write the leaves of n rows, at least eight. It also prefetches the n rows that follow them. */
#define WALK(name, Test, find_tests, side)                                                       \
    static __attribute__((noinline, unused)) void name(                                          \
        const void *table, ptrdiff_t nodes, const char *rows, ptrdiff_t stride, int n,           \
        int32_t *leaves) {                                                                       \
        const Link *links = table;                                                               \
        const Test *tests = find_tests;                                                          \
        int levels = 0;                                                                          \
        for (int next = 0; next < n; next += 8) {                                                \
            int first = next + 8 <= n ? next : n - 8;                                            \
            const char *top = rows + first * stride, *row;                                       \
            for (ptrdiff_t byte = 0; byte < 8 * stride && byte < 2048; byte += 64)               \
                __builtin_prefetch(top + n * stride + byte);                                     \
            uint32_t at[8] = {0}, inner;                                                         \
            /* These rows will need about as many levels as the last eight did. */               \
            int unchecked = levels < 20 ? levels - 2 : 18;                                       \
            for (levels = 0; levels < unchecked; levels++) {                                     \
                row = top;                                                                       \
                LEVEL(side)                                                                      \
            }                                                                                    \
            do {                                                                                 \
                row = top;                                                                       \
                levels++;                                                                        \
                inner = 0;                                                                       \
                LEVEL(side)                                                                      \
                for (int i = 0; i < 8; i++) inner |= links[at[i]].left ^ at[i];                  \
            } while (inner);                                                                     \
            for (int i = 0; i < 8; i++) leaves[first + i] = at[i];                               \
        }                                                                                        \
    }
WALK(walk_plain32, Plain32, PLAIN(32, table, nodes), plain_side32)
WALK(walk_plain64, Plain64, PLAIN(64, table, nodes), plain_side64)
WALK(walk_general32, General, GENERAL(table, nodes), general_side32)
WALK(walk_general64, General, GENERAL(table, nodes), general_side64)
