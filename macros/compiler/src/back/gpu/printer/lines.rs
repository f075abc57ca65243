//! The lines of a function. They can be changed until the end, when braces give the indentation.

use proc_macro2::Span;

#[derive(Default)]
pub(super) struct Lines {
    /// An empty line is a gap that may be filled later, and is otherwise left out.
    lines: Vec<(String, Option<Span>)>,
    /// The source of the lines that come next.
    pub span: Option<Span>,
}

impl Lines {
    pub fn push(&mut self, text: String) {
        self.lines.push((text, self.span));
    }

    /// Leaves a gap, and gives its position.
    pub fn gap(&mut self) -> usize {
        self.lines.push((String::new(), None));
        self.lines.len() - 1
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn text_mut(&mut self, position: usize) -> &mut String {
        &mut self.lines[position].0
    }

    /// With `directives`, a `#line` marks each change of source line.
    pub fn print(&self, directives: bool) -> String {
        let (mut out, mut depth) = (String::new(), 1);
        let (mut file, mut line) = (String::new(), 0);
        for (text, span) in self.lines.iter().filter(|(text, _)| !text.is_empty()) {
            if text.starts_with('}') {
                depth -= 1;
            } else if let Some(own) =
                span.filter(|_| directives).map(crate::diagnostics::origin).filter(|own| own.1 != line)
            {
                line = own.1;
                out += &format!("#line {}", line.max(1));
                if own.0 != file {
                    file = own.0;
                    out += &format!(" \"{}\"", file.replace('\\', "/").replace(['"', '$', '\n'], "_"));
                }
                out.push('\n');
            }
            out.extend(std::iter::repeat_n("    ", depth));
            out.extend([text, "\n"]);
            depth += usize::from(text.ends_with('{'));
        }
        out
    }
}
