/* The fast walk, for rows without NaN in a tree without categorical splits.

   A cut becomes an unsigned integer, and a mask that puts any value's bits in the same order, so
   that a step is one integer comparison and no branch. Eight rows go down side by side. */
#pragma once
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct { uint32_t feature, left; } Link;
typedef struct { uint32_t cut, mask; } Test32;
typedef struct { uint64_t cut, mask; } Test64;

/* The table of n nodes is n links, then n tests. */
#define WALK(bits, real, next)                                                                   \
    static inline void set_test##bits(void *table, ptrdiff_t n, ptrdiff_t at, int feature,       \
                                      int left, double cut) {                                    \
        real below = (real)cut; /* the largest value that goes left */                           \
        below = below > cut ? next(below, -INFINITY) : below == 0 ? 0 : below;                   \
        uint##bits##_t word, all = -1, mask = below < 0 ? all : ~(all >> 1);                     \
        memcpy(&word, &below, sizeof word);                                                      \
        ((Link *)table)[at] = (Link){feature, left};                                             \
        ((Test##bits *)((Link *)table + n))[at] =                                                \
            (Test##bits){left == at ? all : word ^ mask, mask};                                  \
    }                                                                                            \
    static inline void level##bits(const Link *links, const Test##bits *tests, const char *row,  \
                                   ptrdiff_t stride, uint32_t *at) {                             \
        for (int i = 0; i < 8; i++, row += stride) {                                             \
            uint##bits##_t word;                                                                 \
            memcpy(&word, row + links[at[i]].feature * sizeof word, sizeof word);                \
            at[i] = links[at[i]].left + ((word ^ tests[at[i]].mask) > tests[at[i]].cut);         \
            __asm__("" : "+r"(at[i]), "+r"(row)); /* or the compiler makes slow vectors of it */ \
        }                                                                                        \
    }                                                                                            \
    /* At least eight rows. It also fetches the n rows that follow them. */                      \
    static __attribute__((noinline, unused)) void walk##bits(                                    \
        const void *table, ptrdiff_t nodes, const char *rows, ptrdiff_t stride, int n,           \
        int32_t *leaves) {                                                                       \
        const Link *links = table;                                                               \
        const Test##bits *tests = (const Test##bits *)(links + nodes);                           \
        int levels = 0;                                                                          \
        for (int next_row = 0; next_row < n; next_row += 8) {                                    \
            int first = next_row + 8 <= n ? next_row : n - 8;                                    \
            const char *row = rows + first * stride;                                             \
            for (ptrdiff_t byte = 0; byte < 8 * stride && byte < 2048; byte += 64)               \
                __builtin_prefetch(row + n * stride + byte);                                     \
            uint32_t at[8] = {0}, inner;                                                         \
            /* These rows will need about as many levels as the last eight did. */               \
            int unchecked = levels < 20 ? levels - 2 : 18;                                       \
            for (levels = 0; levels < unchecked; levels++)                                       \
                level##bits(links, tests, row, stride, at);                                      \
            do {                                                                                 \
                level##bits(links, tests, row, stride, at);                                      \
                levels++, inner = 0;                                                             \
                for (int i = 0; i < 8; i++) inner |= links[at[i]].left ^ at[i];                  \
            } while (inner);                                                                     \
            for (int i = 0; i < 8; i++) leaves[first + i] = at[i];                               \
        }                                                                                        \
    }
WALK(32, float, nextafterf)
WALK(64, double, nextafter)
#undef WALK
