//! Copies of structs that start with an integer lose their gradients unless bytes are followed.
use cases::*;

#[derive(Clone, Copy)]
struct Particle {
    id: u32,
    mass: f64,
    is_fixed: bool,
    charge: f32,
    steps: usize,
}

fn particles(x: &[f64]) -> Vec<Particle> {
    let mut all = Vec::new();
    for (id, &mass) in (0..).zip(x.iter().cycle().take(23)) {
        all.push(Particle {
            id,
            mass: mass * f64::from(id + 1),
            is_fixed: id % 3 == 0,
            charge: 0.5,
            steps: 2,
        });
    }
    all
}

fn energy(all: &[Particle]) -> f64 {
    let each = |(i, p): (usize, &Particle)| {
        (p.mass * i as f64 * 0.1).sin() * f64::from(p.id) + p.steps as f64 * f64::from(p.charge)
    };
    all.iter().filter(|p| !p.is_fixed).enumerate().map(each).sum()
}

fn main() {
    both_modes(|x| energy(&particles(x).clone()));
    both_modes(|x| {
        let mut all = particles(x);
        let moved = all.remove(4);
        all.insert(1, moved);
        all.insert(9, moved);
        all.rotate_left(3);
        all.reverse();
        energy(&all)
    });
}
