// The kernels of `programs.rs`. Each fills the outputs from `begin` to `end`, which are whole rows of an image.

#define KERNEL(name) export void name(uniform int begin, uniform int end, uniform int n, \
    const uniform float x[], const uniform int ids[], uniform float out[])
#define EACH foreach (i = begin ... end)
#define EACH_PIXEL for (uniform int row = begin / n; row < end / n; row++) foreach (column = 0 ... n)

KERNEL(sparse_rows) {
    EACH {
        float sum = 0;
        for (int at = ids[i], last = ids[i + 1]; at < last; at++) sum += x[at] * x[ids[at]];
        out[i] = sum;
    }
}

KERNEL(neighbours) {
    EACH {
        float energy = 0, px = x[3 * i], py = x[3 * i + 1], pz = x[3 * i + 2];
        for (uniform int k = 0; k < n; k++) {
            int j = ids[i * n + k];
            float dx = px - x[3 * j], dy = py - x[3 * j + 1], dz = pz - x[3 * j + 2];
            energy += 1 / (dx * dx + dy * dy + dz * dz + 1);
        }
        out[i] = energy;
    }
}

KERNEL(binary_search) {
    EACH {
        float key = x[n + i];
        int low = 0, high = n;
        while (low < high) {
            int middle = (low + high) >> 1;
            if (x[middle] < key) low = middle + 1; else high = middle;
        }
        out[i] = low;
    }
}

KERNEL(linked_lists) {
    EACH {
        float sum = 0;
        for (int at = i; at != 0; at = ids[at]) sum += x[at];
        out[i] = sum;
    }
}

KERNEL(interior) {
    EACH out[i] = x[i] + x[i + n - 1] + x[i + n + 1] + x[i + 2 * n] - 4 * x[i + n];
}

KERNEL(periodic) {
    EACH_PIXEL {
        uniform int above = (row + n - 1) % n, below = (row + 1) % n;
        float beside = x[row * n + (column == 0 ? n - 1 : column - 1)] + x[row * n + (column == n - 1 ? 0 : column + 1)];
        out[row * n + column] = x[above * n + column] + beside + x[below * n + column] - 4 * x[row * n + column];
    }
}

KERNEL(fixed_edges) {
    EACH_PIXEL {
        int i = row * n + column;
        cif (row == 0 || column == 0 || row == n - 1 || column == n - 1) out[i] = x[i];
        else out[i] = x[i - n] + x[i - 1] + x[i + 1] + x[i + n] - 4 * x[i];
    }
}

KERNEL(clamped_blur) {
    EACH_PIXEL {
        float sum = 0;
        for (uniform int dy = -1; dy <= 1; dy++)
            for (uniform int dx = -1; dx <= 1; dx++) sum += x[clamp(row + dy, 0, n - 1) * n + clamp(column + dx, 0, n - 1)];
        out[row * n + column] = sum / 9;
    }
}

KERNEL(rotation) {
    EACH_PIXEL {
        uniform float last = n - 2;
        float u = clamp(0.75f * column + 0.25f * row, 0.0f, last), v = clamp(0.75f * row - 0.25f * column, 0.0f, last);
        int at = (int)v * n + (int)u;
        float s = u - floor(u), t = v - floor(v);
        out[row * n + column] = (x[at] * (1 - s) + x[at + 1] * s) * (1 - t) + (x[at + n] * (1 - s) + x[at + n + 1] * s) * t;
    }
}

KERNEL(mandelbrot) {
    EACH_PIXEL {
        float re = column * (3.0f / n) - 2, im = row * (2.0f / n) - 1;
        float a = re, b = im;
        int steps;
        for (steps = 0; steps < 256; steps++) {
            if (a * a + b * b > 4) break;
            float next = a * a - b * b + re;
            unmasked { b = 2 * a * b + im; a = next; }
        }
        out[row * n + column] = steps;
    }
}

static inline float normal_below(float x) {
    float k = 1 / (1 + 0.2316419f * abs(x));
    float series = k * (0.31938153f + k * (-0.35656378f + k * (1.7814779f + k * (-1.821256f + k * 1.3302745f))));
    float tail = 0.3989423f * exp(-0.5f * x * x) * series;
    return x > 0 ? 1 - tail : tail;
}

KERNEL(black_scholes) {
    EACH {
        float spot = 10 + x[i], strike = 10 + x[i + 1], years = 5 + x[i + 2];
        float spread = 0.3f * sqrt(years);
        float d = (log(spot / strike) + 0.065f * years) / spread;
        out[i] = spot * normal_below(d) - strike * exp(-0.02f * years) * normal_below(d - spread);
    }
}

KERNEL(binomial) {
    EACH {
        float values[32], price = 2 + 0.25f * x[i];
        for (uniform int k = 0; k < 32; k++) {
            values[k] = max(price - 10, 0.0f);
            price *= 1.1f;
        }
        for (uniform int live = 31; live > 0; live--)
            for (uniform int k = 0; k < live; k++) values[k] = 0.48f * values[k] + 0.51f * values[k + 1];
        out[i] = values[0];
    }
}

KERNEL(bodies) {
    EACH {
        float potential = 0, px = x[i], py = x[n + i];
        for (uniform int j = 0; j < n; j++) {
            float dx = x[j] - px, dy = x[n + j] - py;
            if (j != i) potential += 1 / sqrt(dx * dx + dy * dy + 0.01f);
        }
        out[i] = potential;
    }
}

KERNEL(collatz) {
    EACH {
        unsigned int number = i + 1;
        int steps = 0;
        for (; number > 1; steps++) number = (number & 1) == 0 ? number >> 1 : 3 * number + 1;
        out[i] = steps;
    }
}
