/* The fit to noisy counts, with a class's eight components in the lanes. */

static TARGET float KERNEL(compare_pair)(const float *sizes, const float *first, int n_first,
                                         const float *second, int n_second, const float *observed,
                                         const float *precisions, float *expected,
                                         float *first_pulls, float *second_pulls) {
    float loss = 0;
    for (int a = 0; a < n_first; a++) {
        f32x8 first_shares = AT(first + a * LANES), rows = first_shares * AT(sizes), pull = {0};
        float row_loss = 0;
        for (int b = 0, cell = a * n_second; b < n_second; b++, cell++) {
            f32x8 second_shares = AT(second + b * LANES);
            float count = KERNEL(total)(rows * second_shares);
            float residual = count - observed[cell], slope = residual * precisions[cell];
            expected[cell] = count;
            row_loss += slope * residual;
            pull += slope * second_shares;
            AT(second_pulls + b * LANES) += slope * first_shares;
        }
        AT(first_pulls + a * LANES) += pull;
        loss += row_loss;
    }
    return loss / 2;
}
