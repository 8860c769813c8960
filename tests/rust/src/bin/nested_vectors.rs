use cases::*;

fn main() {
    both_modes(|x| {
        let mut rows: Vec<Vec<f64>> = x.iter().map(|a| x.iter().map(|b| a * b).collect()).collect();
        rows.push(vec![x[0].sin(); 3]);
        rows.swap(0, 5);
        rows.remove(2);
        let copy = rows.clone();
        copy.iter().enumerate().map(|(i, row)| norm(row) * i as f64).sum::<f64>() * rows[0][1]
    });
}
