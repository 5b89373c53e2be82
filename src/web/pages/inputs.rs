//! Inputs: their lag, their gaps, and the records that could not be read.

use axum::response::Response;

use crate::input::{Input, InputState};
use crate::web::frame::Frame;
use crate::web::layout::{Card, View};
use crate::web::table::{Cell, Table, Tone};

pub async fn page(frame: Frame) -> Response {
    let view = async {
        let paging = frame.paging()?;
        let (mut inputs, rejected, gaps) =
            tokio::try_join!(frame.store.inputs(), frame.store.rejected(None, &paging), frame.store.gaps())?;
        inputs.sort_by_key(|input| input.state == InputState::Ok);
        let input = |input: &Input| {
            let name = Cell::from(&input.name).note(input.error.clone().unwrap_or_else(|| input.formats.join(", ")));
            let state =
                Cell::default().badge(if input.state == InputState::Ok { Tone::Good } else { Tone::Bad }, input.state);
            let counts =
                [input.events + input.log_lines, input.denials, input.duplicates, input.rejected].map(Cell::number);
            [name, state, input.lag.map(Cell::number).unwrap_or_default()]
                .into_iter()
                .chain(counts)
                .chain([Cell::time(&frame, input.last_record_at)])
                .collect()
        };
        let records = rejected.items.iter().map(|record| {
            vec![
                record.reason.as_str().into(),
                Cell::from(&record.position).note(&record.input),
                Cell::time(&frame, record.at),
            ]
        });
        let gap = |gap: &crate::store::inputs::Gap| {
            let place = format!(
                "{}, partition {}, from offset {} to {}",
                gap.input, gap.partition, gap.from_offset, gap.to_offset
            );
            vec![gap.reason.as_str().into(), place.into(), Cell::time(&frame, gap.at)]
        };
        let columns = "~Input, State, #Lag, ?#Read, #Denials, ?#Duplicates, #Rejected, ?Last record";
        let records = Table::new("Rejected records", "~Reason, ~Where, ?When", records)
            .or("Every record could be read.")
            .paged(&frame, rejected.next_cursor.as_deref());
        Ok(View::new("Inputs")
            .lead("Where events come from. Lag is the records on a topic that are not read yet.")
            .card(Card::new(
                "All inputs",
                Table::new("All inputs", columns, inputs.iter().map(input)).or("Nothing has been sent yet."),
            ))
            .card(
                (!gaps.is_empty())
                    .then(|| Card::new("Gaps", Table::new("Gaps", "~Reason, ~Where, ?When", gaps.iter().map(gap)))),
            )
            .card(Card::new("Rejected records", records)))
    };
    frame.show(view).await
}
