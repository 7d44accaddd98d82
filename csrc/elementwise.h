// Random numbers, exp and log, for the host and the device.
//
// F and U are a float and a uint32_t on the GPU, and SIMD vectors of them on the CPU. Every random
// number is a hash of (seed, row, source, class), so no state is shared between threads and the
// backward pass draws the same noise again instead of reading it from memory.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define LQ_INLINE __device__ __forceinline__
#else
#define LQ_INLINE inline __attribute__((always_inline))
#endif

namespace labelquorum {
// Unnamed, because this header is compiled once per instruction set and the linker must not merge
// the copies.
namespace {

template <class To, class From>
LQ_INLINE To bits_as(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class F>
LQ_INLINE F splat(float value) {
  return value - F{};
}

template <class F>
LQ_INLINE F larger(F a, F b) {
  return a > b ? a : b;
}

// The SplitMix64 finaliser.
LQ_INLINE uint64_t mix(uint64_t x) {
  x += 0x9e3779b97f4a7c15ull;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
  return x ^ (x >> 31);
}

// The MurmurHash3 finaliser, with a key added halfway.
template <class U, class Key>
LQ_INLINE U hash(U x, Key key) {
  x = (x ^ (x >> 16)) * 0x85ebca6bu + key;
  x = (x ^ (x >> 13)) * 0xc2b2ae35u;
  return x ^ (x >> 16);
}

// 64 bits that differ for every vote.
template <class U>
struct VoteKey {
  U low, high;

  LQ_INLINE VoteKey(uint64_t seed, U row, U source) {
    const uint64_t key = mix(seed);
    low = hash(row + uint32_t(key), source * 0x9e3779b9u);
    high = hash(source + uint32_t(key >> 32), low);
  }
};

// One of the 2^23 midpoints of (0, 1), so never 0 or 1.
template <class F, class U>
LQ_INLINE F uniform(const VoteKey<U>& key, U column) {
  const U bits = hash(column * 0x9e3779b9u + key.low, key.high);
  return bits_as<F>((bits >> 9) | 0x3f800000u) - (1.0f - 0x1p-24f);
}

// A random permutation of the numbers of `bits` bits, or its inverse: a Feistel network.
template <bool inverse, class U>
LQ_INLINE U shuffle_bits(uint64_t seed, U x, int bits) {
  const int low_bits = bits / 2, high_bits = bits - low_bits;
  U low = x & ((1u << low_bits) - 1), high = x >> low_bits;
  for (int step = 0; step < 4; ++step) {
    const int round = inverse ? 3 - step : step;
    const uint32_t key = uint32_t(mix(mix(~seed) + round));
    if (round % 2) {
      high ^= hash(low + key, 0u) >> (32 - high_bits);
    } else {
      low ^= hash(high + key, 0u) >> (32 - low_bits);
    }
  }
  return high << low_bits | low;
}

// exp(x) for x <= 0. Exactly 0 below -60, which keeps slow denormals out of the gradients.
template <class U, class F>
LQ_INLINE F exp_negative(F x) {
  const F shifted = x * 1.44269504f + 0x1.8p23f;  // the low bits now hold round(x / log 2)
  const F n = shifted - 0x1.8p23f;
  const F r = x - n * 0.693359375f + n * 2.12194440e-4f;
  const F r2 = r * r;
  const F tail = (0.5f + r * (1.f / 6)) + r2 * ((1.f / 24 + r * (1.f / 120)) + r2 * (1.f / 720));
  const F scale = bits_as<F>((bits_as<U>(shifted) + 127u) << 23);
  return x < -60.f ? F{} : ((1.f + r) + r2 * tail) * scale;
}

// log(x) for a positive, finite x: with x = m 2^e and m near 1, log m = 2 atanh((m - 1) / (m + 1)).
template <class U, class F>
LQ_INLINE F log_positive(F x) {
  const U moved = bits_as<U>(x) + (0x3f800000u - 0x3f3504f3u);
  const F e = bits_as<F>((moved >> 23) | 0x4b000000u) - (0x1p23f + 127.f);
  const F m = bits_as<F>((moved & 0x007fffffu) + 0x3f3504f3u);
  const F s = (m - 1.f) / (m + 1.f);
  const F s2 = s * s;
  const F series = (2.f + s2 * (2.f / 3)) + (s2 * s2) * (2.f / 5 + s2 * (2.f / 7));
  return e * 0.693147181f + s * series;
}

}  // namespace
}  // namespace labelquorum
