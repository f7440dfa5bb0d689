<View>
  <Table name="fields" value="$fields" />
  <Choices name="label" toName="fields" choice="single">
    <Choice value="card" />
    <Choice value="fee" />
    <Choice value="loan" />
  </Choices>
  <TextArea name="new_label" toName="fields" placeholder="Type a new class" maxSubmissions="1" editable="true" />
</View>
<!-- skbayes-al/1/588cd9242803 -->
