fn shape(&self) -> [usize; N] { native }
fn len(&self) -> usize { native }
fn is_empty(&self) -> bool { self.len() == 0 }
fn get(&self, index: [usize; N]) -> Option<&T> { native }
fn get_mut(&mut self, index: [usize; N]) -> Option<&mut T> { native }
fn get_unchecked(&self, index: [usize; N]) -> &T { native }
fn get_unchecked_mut(&mut self, index: [usize; N]) -> &mut T { native }
