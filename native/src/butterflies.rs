//! The negacyclic NTT on vectors, with Harvey's lazy butterflies. Needs 4q to fit a word.
//!
//! Stages whose butterflies span whole vectors run two to a pass over memory. The rest run in
//! one pass, on pairs of vectors that are shuffled in registers.

use crate::lanes::{Factor, Lanes, Word};

/// Powers of a root in bit-reversed order, beside their Shoup companions.
pub struct Twiddles<W> {
    values: Vec<W>,
    companions: Vec<W>,
}

impl<W: Word> Twiddles<W> {
    pub fn new(powers: &[u64], q: u64) -> Self {
        Self {
            values: powers.iter().map(|&w| W::truncate(w)).collect(),
            companions: powers.iter().map(|&w| W::companion(w, q)).collect(),
        }
    }
}

/// Where a pass reads the words that it then writes at `offset`, over `own`.
trait Source<W>: Copy {
    fn words<'a>(self, own: &'a [W], offset: usize) -> &'a [W]
    where
        Self: 'a;
}

#[derive(Clone, Copy)]
struct InPlace;

impl<W> Source<W> for InPlace {
    #[inline(always)]
    fn words<'a>(self, own: &'a [W], _: usize) -> &'a [W]
    where
        Self: 'a,
    {
        own
    }
}

impl<W> Source<W> for &[W] {
    #[inline(always)]
    fn words<'a>(self, own: &'a [W], offset: usize) -> &'a [W]
    where
        Self: 'a,
    {
        &self[offset..][..own.len()]
    }
}

/// One direction of the transform. The inverse's entry 0 holds 1/N, and entry 1 includes it.
pub struct Transform<'a, L: Lanes, const FORWARD: bool> {
    lanes: L,
    twiddles: &'a Twiddles<L::Word>,
    q: L::Vector,
    twice_q: L::Vector,
}

type Pair<L> = [<L as Lanes>::Vector; 2];

impl<'a, L: Lanes, const FORWARD: bool> Transform<'a, L, FORWARD> {
    #[inline(always)]
    pub fn new(lanes: L, twiddles: &'a Twiddles<L::Word>, q: u64) -> Self {
        let twice_q = lanes.splat(Word::truncate(2 * q));
        Self { lanes, twiddles, q: lanes.splat(Word::truncate(q)), twice_q }
    }

    /// Transforms `source`, or else `x` itself, into `x`. The length is a power of two, at least
    /// two vectors. The first pass reads the source, so that no pass is spent on a copy.
    #[inline(always)]
    pub fn run(&self, source: Option<&[L::Word]>, x: &mut [L::Word]) {
        // `groups` is the number of twiddles in a stage. The stage of span one vector has `last`.
        let last = x.len() / (2 * L::COUNT);
        if FORWARD {
            let mut groups = if last.ilog2() % 2 == 1 { 2 } else { last.min(4) };
            match (groups, source) {
                (1, Some(source)) => x.copy_from_slice(source),
                (2, Some(source)) => self.single_stage(source, x, 1),
                (4, Some(source)) => self.double_stage(source, x, 1),
                (2, None) => self.single_stage(InPlace, x, 1),
                _ => groups = 1,
            }
            while groups < last {
                self.double_stage(InPlace, x, groups);
                groups *= 4;
            }
            self.register_stages(InPlace, x);
        } else {
            match source {
                Some(source) => self.register_stages(source, x),
                None => self.register_stages(InPlace, x),
            }
            let mut groups = last / 2;
            while groups >= 4 {
                self.double_stage(InPlace, x, groups / 2);
                groups /= 4;
            }
            if groups == 2 {
                self.single_stage(InPlace, x, groups);
            }
            self.final_inverse_stage(x);
        }
    }

    /// Forward: [0, 4q) to [0, 4q). Inverse: [0, 2q) to [0, 2q).
    #[inline(always)]
    fn butterfly(&self, [a, b]: Pair<L>, w: Factor<L::Vector>) -> Pair<L> {
        let l = self.lanes;
        if FORWARD {
            let (a, product) = (l.reduce(a, self.twice_q), l.mul_lazy(b, w, self.q));
            [l.add(a, product), l.sub(l.add(a, self.twice_q), product)]
        } else {
            let difference = l.sub(l.add(a, self.twice_q), b);
            [l.reduce(l.add(a, b), self.twice_q), l.mul_lazy(difference, w, self.q)]
        }
    }

    #[inline(always)]
    fn twiddle(&self, index: usize) -> Factor<L::Vector> {
        Factor {
            value: self.lanes.splat(self.twiddles.values[index]),
            companion: self.lanes.splat(self.twiddles.companions[index]),
        }
    }

    #[inline(always)]
    fn single_stage(&self, source: impl Source<L::Word>, x: &mut [L::Word], groups: usize) {
        let l = self.lanes;
        let size = x.len() / groups;
        for (group, block) in x.chunks_exact_mut(size).enumerate() {
            let w = self.twiddle(groups + group);
            for (number, (a, b)) in halves::<L>(block).enumerate() {
                let at = group * size + number * L::COUNT;
                let pair = [l.load(source.words(a, at)), l.load(source.words(b, at + size / 2))];
                let [u, v] = self.butterfly(pair, w);
                l.store(a, u);
                l.store(b, v);
            }
        }
    }

    /// The stages with `groups` and `2 groups` twiddles, in the direction's order.
    #[inline(always)]
    fn double_stage(&self, source: impl Source<L::Word>, x: &mut [L::Word], groups: usize) {
        let l = self.lanes;
        let size = x.len() / groups;
        for (group, block) in x.chunks_exact_mut(size).enumerate() {
            let index = groups + group;
            let outer = self.twiddle(index);
            let (left, right) = (self.twiddle(2 * index), self.twiddle(2 * index + 1));
            let (low, high) = block.split_at_mut(size / 2);
            for (number, ((x0, x1), (x2, x3))) in
                halves::<L>(low).zip(halves::<L>(high)).enumerate()
            {
                let (at, span) = (group * size + number * L::COUNT, size / 4);
                let mut a = l.load(source.words(x0, at));
                let mut b = l.load(source.words(x1, at + span));
                let mut c = l.load(source.words(x2, at + 2 * span));
                let mut d = l.load(source.words(x3, at + 3 * span));
                if FORWARD {
                    [a, c] = self.butterfly([a, c], outer);
                    [b, d] = self.butterfly([b, d], outer);
                }
                [a, b] = self.butterfly([a, b], left);
                [c, d] = self.butterfly([c, d], right);
                if !FORWARD {
                    [a, c] = self.butterfly([a, c], outer);
                    [b, d] = self.butterfly([b, d], outer);
                }
                l.store(x0, a);
                l.store(x1, b);
                l.store(x2, c);
                l.store(x3, d);
            }
        }
    }

    /// The stages of span one vector and less. The forward result leaves fully reduced.
    #[inline(always)]
    fn register_stages(&self, source: impl Source<L::Word>, x: &mut [L::Word]) {
        // Each pair is one long chain of dependent steps, so several run side by side.
        if x.len() >= 8 * L::COUNT {
            self.register_pass::<4>(source, x);
        } else {
            self.register_pass::<1>(source, x);
        }
    }

    #[inline(always)]
    fn register_pass<const WAYS: usize>(&self, source: impl Source<L::Word>, x: &mut [L::Word]) {
        let l = self.lanes;
        let groups = x.len() / (2 * L::COUNT);
        for (number, block) in x.chunks_exact_mut(2 * L::COUNT * WAYS).enumerate() {
            let index = groups + number * WAYS;
            let mut pairs = [[self.q; 2]; WAYS];
            let words = source.words(block, number * block.len());
            for (pair, words) in pairs.iter_mut().zip(words.chunks_exact(2 * L::COUNT)) {
                *pair = [l.load(words), l.load(&words[L::COUNT..])];
            }
            if FORWARD {
                self.vector_stage(&mut pairs, index);
                self.lane_stage::<8, WAYS>(&mut pairs, index);
                self.lane_stage::<4, WAYS>(&mut pairs, index);
                self.lane_stage::<2, WAYS>(&mut pairs, index);
                self.lane_stage::<1, WAYS>(&mut pairs, index);
                for pair in &mut pairs {
                    for half in pair.iter_mut() {
                        *half = l.reduce(l.reduce(*half, self.twice_q), self.q);
                    }
                    *pair = self.shuffle::<2>(self.shuffle::<1>(*pair));
                    *pair = self.shuffle::<8>(self.shuffle::<4>(*pair));
                }
            } else {
                for pair in &mut pairs {
                    *pair = self.shuffle::<4>(self.shuffle::<8>(*pair));
                    *pair = self.shuffle::<1>(self.shuffle::<2>(*pair));
                }
                self.lane_stage::<1, WAYS>(&mut pairs, index);
                self.lane_stage::<2, WAYS>(&mut pairs, index);
                self.lane_stage::<4, WAYS>(&mut pairs, index);
                self.lane_stage::<8, WAYS>(&mut pairs, index);
                if groups > 1 {
                    self.vector_stage(&mut pairs, index);
                }
            }
            for (pair, words) in pairs.iter().zip(block.chunks_exact_mut(2 * L::COUNT)) {
                l.store(words, pair[0]);
                l.store(&mut words[L::COUNT..], pair[1]);
            }
        }
    }

    #[inline(always)]
    fn vector_stage<const WAYS: usize>(&self, pairs: &mut [Pair<L>; WAYS], index: usize) {
        for (way, pair) in pairs.iter_mut().enumerate() {
            *pair = self.butterfly(*pair, self.twiddle(index + way));
        }
    }

    /// The stage of span `RUN` lanes, if a vector is longer than that.
    #[inline(always)]
    fn lane_stage<const RUN: usize, const WAYS: usize>(
        &self,
        pairs: &mut [Pair<L>; WAYS],
        index: usize,
    ) {
        if RUN >= L::COUNT {
            return;
        }
        let (l, step) = (self.lanes, L::COUNT / RUN);
        let window = index * step..(index + WAYS - 1) * step + L::COUNT;
        let values = &self.twiddles.values[window.clone()];
        let companions = &self.twiddles.companions[window];
        for (way, pair) in pairs.iter_mut().enumerate() {
            let w = Factor {
                value: l.spread::<RUN>(l.load(&values[way * step..])),
                companion: l.spread::<RUN>(l.load(&companions[way * step..])),
            };
            *pair = if FORWARD {
                self.butterfly(self.shuffle::<RUN>(*pair), w)
            } else {
                self.shuffle::<RUN>(self.butterfly(*pair, w))
            };
        }
    }

    #[inline(always)]
    fn shuffle<const RUN: usize>(&self, [a, b]: Pair<L>) -> Pair<L> {
        if RUN < L::COUNT { self.lanes.exchange::<RUN>(a, b) } else { [a, b] }
    }

    /// The widest inverse stage, with the division by N and the full reduction.
    #[inline(always)]
    fn final_inverse_stage(&self, x: &mut [L::Word]) {
        let l = self.lanes;
        let (scale, w) = (self.twiddle(0), self.twiddle(1));
        for (a, b) in halves::<L>(x) {
            let (u, v) = (l.load(a), l.load(b));
            let difference = l.sub(l.add(u, self.twice_q), v);
            l.store(a, l.reduce(l.mul_lazy(l.add(u, v), scale, self.q), self.q));
            l.store(b, l.reduce(l.mul_lazy(difference, w, self.q), self.q));
        }
    }
}

/// The vectors of a block's first half, each beside its partner in the second.
#[inline(always)]
fn halves<L: Lanes>(
    block: &mut [L::Word],
) -> impl Iterator<Item = (&mut [L::Word], &mut [L::Word])> {
    let (low, high) = block.split_at_mut(block.len() / 2);
    low.chunks_exact_mut(L::COUNT).zip(high.chunks_exact_mut(L::COUNT))
}
