package browser

import (
	"strings"
	"testing"
)

// Green is an expression for the elements that are painted in a green, by their ground, their sign, their border or their fill.
const Green = `[...document.querySelectorAll("#app *")].filter(e => e.checkVisibility()).filter(e => {
	const paint = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const styles = [null, "::before"].map(part => getComputedStyle(e, part));
	return styles.flatMap(s => [s.backgroundColor, s.borderTopColor, s.fill]).some(colour => {
		paint.fillStyle = "black", paint.fillStyle = colour, paint.clearRect(0, 0, 1, 1), paint.fillRect(0, 0, 1, 1);
		const [red, green, blue] = paint.getImageData(0, 0, 1, 1).data;
		return green > red + 8 && green > blue + 4;
	});
})`

// Base returns the URL of the list of clusters, given any of a dashboard's URLs.
func Base(url string) string {
	return strings.Join(strings.SplitN(url, "/", 5)[:4], "/") + "/"
}

// Review holds the page on show to what every view must be, and saves its pictures if -shots asks for that.
func (p *Page) Review(t testing.TB, name string) {
	t.Helper()
	for _, size := range []struct {
		name, scheme string
		width        int64
	}{{"-phone", "light", 360}, {"-dark", "dark", 1280}, {"", "light", 1280}} {
		p.Resize(t, size.width, 800, 1)
		p.Prefer(t, size.scheme)
		faults := Eval[[]string](t, p, `[
			document.documentElement.scrollWidth > innerWidth && "it scrolls sideways",
			document.querySelectorAll("h1").length !== 1 && "it has not just one heading",
			...`+Select("a, button, input, select")+`.filter(e => !(e.innerText || e.title || e.ariaLabel || e.labels?.length))
				.map(e => "this has no name: " + e.outerHTML),
			...performance.getEntriesByType("resource").filter(r => !r.name.startsWith(location.origin + "/")).map(r => "it loads " + r.name),
			(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128) !== matchMedia("(prefers-color-scheme: dark)").matches &&
				"it does not follow the colour scheme",
		].filter(Boolean)`)
		for _, fault := range append(faults, p.Complaints()...) {
			t.Errorf("%s%s: %s", name, size.name, fault)
		}
		p.Shoot(t, name+size.name)
	}
}
