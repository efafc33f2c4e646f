//! AVX2 and AVX-512.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use super::cpu::{Cpu, Line};

#[derive(Clone, Copy, Debug)]
pub(super) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Self(()))
    }

    /// As [`Cpu::transpose`], where half a row is `HALF` elements.
    ///
    /// A register takes half of a row in each of its lanes. Interleaving the first half of the
    /// registers with the second rotates the bits of each element's index, and enough rotations
    /// exchange row and column.
    #[inline(always)]
    unsafe fn turn<const HALF: usize>(
        self,
        to: *mut u8,
        to_pitch: usize,
        from: *const u8,
        from_pitch: usize,
    ) {
        // SAFETY: `self` proves the instructions, and the caller the memory.
        unsafe {
            for side in 0..2 {
                let mut rows = [_mm256_setzero_si256(); HALF];
                for (index, row) in rows.iter_mut().enumerate() {
                    let low = from.add(index * from_pitch + side * 16);
                    *row = _mm256_loadu2_m128i(low.add(HALF * from_pitch).cast(), low.cast());
                }
                for _ in 0..HALF.ilog2() {
                    let before = rows;
                    for index in 0..HALF / 2 {
                        let (a, b) = (before[index], before[index + HALF / 2]);
                        (rows[2 * index], rows[2 * index + 1]) = match HALF {
                            4 => (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)),
                            8 => (_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)),
                            _ => (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)),
                        };
                    }
                }
                for (index, row) in rows.iter().enumerate() {
                    _mm256_storeu_si256(to.add((side * HALF + index) * to_pitch).cast(), *row);
                }
            }
        }
    }
}

impl Cpu for Avx2 {
    type Vector = [__m256; 2];
    const VECTORS: usize = 8;

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,fma")]
        #[inline(never)]
        fn compiled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves the instructions, here and below.
        unsafe { compiled(work) }
    }

    #[inline(always)]
    fn load(self, line: Line) -> Self::Vector {
        // SAFETY: any bits are a value of either type.
        unsafe { transmute(line) }
    }

    #[inline(always)]
    fn store(self, vector: Self::Vector) -> Line {
        // SAFETY: as in `load`.
        unsafe { transmute(vector) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Vector {
        // SAFETY: as in `run`.
        [unsafe { _mm256_set1_ps(value) }; 2]
    }

    #[inline(always)]
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        // SAFETY: as in `run`.
        unsafe { [_mm256_add_ps(a[0], b[0]), _mm256_add_ps(a[1], b[1])] }
    }

    #[inline(always)]
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector {
        // SAFETY: as in `run`.
        unsafe {
            [
                _mm256_fmadd_ps(a[0], b[0], c[0]),
                _mm256_fmadd_ps(a[1], b[1], c[1]),
            ]
        }
    }

    #[inline(always)]
    fn field(self, mut vector: Self::Vector, shift: u32, mask: u32) -> Self::Vector {
        for half in &mut vector {
            // SAFETY: as in `run`.
            *half = unsafe {
                let [shift, mask] = [shift.cast_signed(), mask.cast_signed()];
                let bits = _mm256_sllv_epi32(_mm256_castps_si256(*half), _mm256_set1_epi32(shift));
                _mm256_castsi256_ps(_mm256_and_si256(bits, _mm256_set1_epi32(mask)))
            };
        }
        vector
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        // SAFETY: a prefetch never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
    }

    #[inline(always)]
    unsafe fn transpose<const SIZE: usize>(
        self,
        to: *mut u8,
        to_pitch: usize,
        from: *const u8,
        from_pitch: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match SIZE {
                4 => self.turn::<4>(to, to_pitch, from, from_pitch),
                2 => self.turn::<8>(to, to_pitch, from, from_pitch),
                _ => self.turn::<16>(to, to_pitch, from, from_pitch),
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Avx512(Avx2);

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let has_all = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        Avx2::detect().filter(|_| has_all).map(Self)
    }
}

impl Cpu for Avx512 {
    type Vector = __m512;
    const VECTORS: usize = 32;

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx2,fma")]
        #[inline(never)]
        fn compiled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves the instructions, here and below.
        unsafe { compiled(work) }
    }

    #[inline(always)]
    fn load(self, line: Line) -> __m512 {
        // SAFETY: any bits are a value of either type.
        unsafe { transmute(line) }
    }

    #[inline(always)]
    fn store(self, vector: __m512) -> Line {
        // SAFETY: as in `load`.
        unsafe { transmute(vector) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> __m512 {
        // SAFETY: as in `run`.
        unsafe { _mm512_set1_ps(value) }
    }

    #[inline(always)]
    fn add(self, a: __m512, b: __m512) -> __m512 {
        // SAFETY: as in `run`.
        unsafe { _mm512_add_ps(a, b) }
    }

    #[inline(always)]
    fn mul_add(self, a: __m512, b: __m512, c: __m512) -> __m512 {
        // SAFETY: as in `run`.
        unsafe { _mm512_fmadd_ps(a, b, c) }
    }

    #[inline(always)]
    fn field(self, vector: __m512, shift: u32, mask: u32) -> __m512 {
        let [shift, mask] = [shift.cast_signed(), mask.cast_signed()];
        // SAFETY: as in `run`.
        unsafe {
            let bits = _mm512_sllv_epi32(_mm512_castps_si512(vector), _mm512_set1_epi32(shift));
            _mm512_castsi512_ps(_mm512_and_si512(bits, _mm512_set1_epi32(mask)))
        }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        self.0.prefetch(address);
    }

    #[inline(always)]
    unsafe fn transpose<const SIZE: usize>(
        self,
        to: *mut u8,
        to_pitch: usize,
        from: *const u8,
        from_pitch: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe { self.0.transpose::<SIZE>(to, to_pitch, from, from_pitch) }
    }

    /// Parting the even words from the odd ones rotates each word's index by one bit.
    #[inline(always)]
    fn lines_of(self, columns: &[[f32; 8]; 16]) -> [__m512; 8] {
        // SAFETY: as in `run` and `load`.
        unsafe {
            let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
            let mut words: [__m512i; 8] = transmute(*columns);
            for _ in 0..3 {
                let before = words;
                for index in 0..4 {
                    let (a, b) = (before[2 * index], before[2 * index + 1]);
                    words[index] = _mm512_permutex2var_epi32(a, even, b);
                    words[index + 4] = _mm512_permutex2var_epi32(a, odd, b);
                }
            }
            transmute(words)
        }
    }
}
