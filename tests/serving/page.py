"""What an editor does on the page."""

from playwright.sync_api import expect

from tests.serving.support import STORY, marked_photo


def opened(open_page, client, **options):
    page = open_page(client.url, **options)
    expect(page.get_by_label("Your caption")).not_to_be_empty()
    return page


def add(page, *files):
    """Each file is a name and its content."""
    chosen = [{"name": name, "mimeType": "application/octet-stream", "buffer": each} for name, each in files]
    page.get_by_label("Choose photos").set_input_files(chosen)


def write(page):
    page.get_by_role("button", name="Write captions").click()
    expect(page.get_by_role("status")).to_contain_text("approved")


def submit(page, article=STORY, *files, **hints):
    """As a new story. The hints are for its first photo."""
    page.get_by_role("button", name="New story").click()
    page.get_by_label("Article", exact=True).fill(article)
    add(page, *files or [("photo.jpg", marked_photo())])
    for label, text in hints.items():
        page.get_by_label(label, exact=True).first.fill(text)
    write(page)


def captions(page):
    return page.get_by_label("Your caption").evaluate_all("all => all.map(each => each.value)")
