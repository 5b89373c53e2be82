//! Any bytes as a file that arrives in small buffers, with a small limit for a record.

#![no_main]

use denywatch_fuzz::decode::split::Splitter;

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    let step = usize::from(stream.last().copied().unwrap_or(0)) + 16;
    let (mut splitter, mut done) = (Splitter::new(1500), 0);
    for end in (step..stream.len()).step_by(step).chain([stream.len()]) {
        let (bytes, mut reached) = (&stream[done..end], 0);
        done += splitter.split(bytes, end == stream.len(), |piece| {
            assert!(reached <= piece.range.start && piece.range.end <= bytes.len());
            reached = piece.range.end;
        });
        assert!(end - done <= 1500);
    }
    assert_eq!(done, stream.len());
});
